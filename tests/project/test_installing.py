"""The package works when installed outside the checkout. Its dependencies come from this Python."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rulekit

ROOT = Path(__file__).parents[2]
PACKAGED = ["rulekit", "grammar", "templates"]
LEFT_OUT = shutil.ignore_patterns("__pycache__")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def files_in(folder):
    found = (
        path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    )
    return {path.relative_to(folder).as_posix() for path in found}


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "source"
    for folder in PACKAGED:
        shutil.copytree(ROOT / folder, source / folder, ignore=LEFT_OUT)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    return source


def wheel(source):
    """It is built from the sdist, so that must be whole too."""
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    return str(next(source.glob("dist/*.whl")))


def git_url(source):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "test"]):
        run("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_is_whole_and_runs_the_main_job(package, source, examples, tmp_path):
    site = tmp_path / "site"
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--target", site]
    run(sys.executable, "-m", "pip", "install", *options, package(source))
    shipped = {f"{folder}/{name}" for folder in PACKAGED[1:] for name in files_in(ROOT / folder)}
    assert files_in(site / "rulekit") == files_in(ROOT / "rulekit") | shipped

    def installed(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return run(sys.executable, *arguments, cwd=tmp_path, env=environment)

    assert installed("-c", "import rulekit; print(rulekit.__file__)").startswith(str(site))
    command, table = site / "bin" / "rulekit", examples / "penguins.csv"
    if package is wheel:  # learning compiles the kernels afresh, so do it once
        installed(command, "learn", table, "--target", "species", "-o", "a.rules")
    else:
        rulekit.learn(table, "species").save(tmp_path / "a.rules")
    assert "CASE" in installed(command, "export", "a.rules", "--to", "sql")
    installed(command, "export", "a.rules", "--to", "python", "-o", "scorer.py")
    assert "Gentoo" in installed("-S", "-c", "import scorer; print(scorer.CLASSES)")


def test_a_checkout_reads_its_own_grammar_and_templates(source):
    """At a prompt in its folder it is imported in place of any installed copy."""
    for name, comment in (("grammar/rules.lark", "//"), ("templates/python/module.py.j2", "#")):
        with (source / name).open("a") as file:
            file.write(f"{comment} only in this checkout\n")
    script = (
        "import rulekit; from rulekit.language.syntax import _source; print(_source());"
        "print(rulekit.parse('rulekit 1 output y: number rules { else 1 }').to_python())"
    )
    assert run(sys.executable, "-c", script, cwd=source).count("only in this checkout") == 2
