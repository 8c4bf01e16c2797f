"""The disk cache of compiled kernels, with kernels small enough to compile at once."""

import os
import subprocess
import sys

import pytest

HELPER = "from rulekit.kernels import helper\n@helper\ndef added(x):\n    return x + {}\n"
KERNEL = """
import sys
from rulekit.kernels import kernel
from adding import added

@kernel
def doubled(x):
    return 2 * added(x)

if __name__ == "__main__":
    print(doubled(eval(sys.argv[1])), sum(doubled.stats.cache_hits.values()))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "adding.py").write_text(HELPER.format(1))
    (tmp_path / "doubling.py").write_text(KERNEL)

    def start(argument, home=tmp_path / "home"):
        places = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
        command = [sys.executable, "-B", "doubling.py", argument]
        environment = os.environ | places
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE)

    return start


def output(process):
    return process.communicate()[0].decode().split()


def test_processes_that_start_cold_together_each_cache_their_own_code(start):
    for hits in ("0", "1"):
        processes = [start(argument) for argument in ("1", "0.25", "1j")]
        assert list(map(output, processes)) == [["4", hits], ["2.5", hits], ["(2+2j)", hits]]


def test_a_changed_helper_in_another_file_is_noticed(start, tmp_path):
    assert output(start("1")) == ["4", "0"]
    (tmp_path / "adding.py").write_text(HELPER.format(2))
    assert output(start("1")) == ["6", "0"]


def test_a_read_only_install_caches_in_the_home_folder_or_not_at_all(start, tmp_path):
    # A file in the way stops even root from making the folder.
    (tmp_path / "__pycache__").touch()
    assert [output(start("1")) for _ in range(2)] == [["4", "0"], ["4", "1"]]
    assert output(start("1", home=tmp_path / "__pycache__" / "home")) == ["4", "0"]
