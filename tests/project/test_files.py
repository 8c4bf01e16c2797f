import os

import pytest

from rulekit.errors import RulekitError
from rulekit.files import replacing, write_text


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    path = tmp_path / "a.rules"
    path.write_text("old")
    with pytest.raises((KeyboardInterrupt, RulekitError)), replacing(path) as stream:
        stream.write(b"half")
        raise failure
    assert [(found.name, found.read_text()) for found in tmp_path.iterdir()] == [("a.rules", "old")]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX links and modes")
def test_a_link_and_a_private_mode_survive(tmp_path):
    path, link = tmp_path / "a.rules", tmp_path / "link.rules"
    path.touch(mode=0o600)
    link.symlink_to(path)
    write_text(link, "new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(RulekitError, match=r"absent.a\.rules: cannot write"):
        write_text(tmp_path / "absent" / "a.rules", "")
