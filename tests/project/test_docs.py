"""The commands, the code and the rule files in the README and the docs really run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rulekit
from rulekit.cli import COMMANDS, main
from tests.support.engines import engine_url

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\n)?^```(sh|python|rules)\n(.*?)^```$", re.M | re.S)


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_runs(page, examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {}
    for not_run, language, code in BLOCK.findall(read(page)):
        if not_run:
            continue
        if language == "rules":
            assert rulekit.parse(code).to_text() == code
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            if "$DATABASE_URL" in code:
                monkeypatch.setenv("DATABASE_URL", engine_url("postgres"))
            result = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert result.returncode == 0, f"{code}\n{result.stdout}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", read(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in read(PAGES[0])] == []


def test_every_option_is_documented():
    manual = "".join(map(read, PAGES))
    commands = [main.get_command(None, name) for name in COMMANDS]
    flags = {flag for command in commands for option in command.params for flag in option.opts}
    assert [flag for flag in sorted(flags) if flag[:2] == "--" and flag not in manual] == []
