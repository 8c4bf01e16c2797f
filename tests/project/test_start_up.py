import subprocess
import sys

import pytest

import rulekit

SCRIPT = """
import sys
from rulekit.cli import main
main(sys.argv[1:], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "learn --help",
        "export a.rules --to python",
        "export a.rules --to sql",
        "predict a.rules a.csv",
    ],
)
def test_quick_commands_load_no_heavy_library(command, examples, tmp_path):
    lines = (examples / "penguins.csv").read_text().splitlines(keepends=True)
    (tmp_path / "a.csv").write_text("".join(lines[:101]))
    rulekit.learn(examples / "penguins.csv", "species", learner="c45").save(tmp_path / "a.rules")
    arguments = [sys.executable, "-c", SCRIPT, *command.split()]
    result = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = set(result.stderr.split())
    assert result.stdout
    assert "click" in loaded
    assert not loaded & {"numba", "sklearn", "scipy", "pandas"}
