import os
import shutil

import pytest

import rulekit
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


@pytest.mark.parametrize(
    "command",
    [
        "learn t.csv --target play -o t.csv",
        "predict r.rules t.csv -o ./t.csv",
        "predict r.rules t.csv -o r.rules",
        "export r.rules --to sql -o r.rules",
        "refit r.rules t.csv -o t.csv",
        "evaluate r.rules t.csv -o t.csv",
        "report r.rules -o r.rules",
        "distill r.rules t.csv -o r.rules",
    ],
)
def test_a_result_never_replaces_what_the_command_reads(cli, examples, tmp_path, command):
    shutil.copy(examples / "golf.csv", "t.csv")
    rulekit.learn("t.csv", "play", learner="1r").save("r.rules")
    assert cli("refit", "r.rules", "t.csv", "-o", "r.rules").exit_code == 0
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli(*command.split())
    assert result.exit_code == 2
    assert "-o would replace it" in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
