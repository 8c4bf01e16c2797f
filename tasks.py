"""Set up an environment in .venv, then run the example, the tests or a benchmark.

python3 tasks.py demo
python3 tasks.py test [--engines] [PYTEST ARGUMENTS]
python3 tasks.py benchmark NAME [ARGUMENTS]

--engines also installs the large engines: Spark, ClickHouse, BigQuery's evaluator, JPMML, pypmml,
dbt, and the tools whose models are imported.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"

DEMO = [
    "rulekit learn examples/loans.csv --target Status -o out/loans.rules",
    "rulekit export out/loans.rules --to python -o out/loans.py",
    "rulekit export out/loans.rules --to sql --table applications --proba -o out/loans.sql",
    "rulekit verify out/loans.rules --scorer out/loans.py",
    "rulekit verify out/loans.rules --scorer out/loans.sql",
]
CHECKS = ["ruff check .", "ruff format --check .", "mypy", "lint-imports"]


def program_in(environment: Path, name: str) -> Path:
    return environment / ("Scripts" if os.name == "nt" else "bin") / name


def run(program: str, *arguments: str, environment: Path = ENVIRONMENT) -> None:
    if status := subprocess.call([program_in(environment, program), *arguments], cwd=ROOT):
        sys.exit(status)


def run_each(commands: list[str]) -> None:
    for command in commands:
        print(f"\n$ {command}", flush=True)
        run(*command.split())


def set_up(environment: Path, packages: list[str], groups: list[str]) -> None:
    """Install packages and dependency groups, unless this was done for the same pyproject.toml."""
    import tomllib

    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    digest = hashlib.sha256(f"{ROOT} {packages} {groups} {project}".encode()).hexdigest()
    done = environment / f"installed-{digest[:16]}"
    if done.exists():
        return
    print(f"Installing into {environment.name}; this takes a minute or two, once.", flush=True)
    if not program_in(environment, "").exists():
        venv.create(environment, with_pip=True)
    listed = tomllib.loads(project)["dependency-groups"]
    wanted = [*packages, *(name for group in groups for name in listed[group])]
    run("python", "-m", "pip", "install", "--quiet", *wanted, environment=environment)
    done.touch()


def install(extras: list[str], groups: list[str]) -> None:
    set_up(ENVIRONMENT, ["--editable", f".[{','.join(extras)}]" if extras else "."], groups)


def tool(group: str, program: str) -> Path:
    """A program whose pins conflict with ours, in an environment of its own."""
    environment = ROOT / f".venv-{group}"
    set_up(environment, [], [group])
    return program_in(environment, program)


def demo(arguments: list[str]) -> None:
    install([], [])
    (ROOT / "out").mkdir(exist_ok=True)
    run_each(DEMO)
    print("\nThe rule file and its two scorers are in out/.")


def test(arguments: list[str]) -> None:
    engines = ["spark", "clickhouse"] if "--engines" in arguments else []
    install(["postgres", "mysql", *engines], ["test", "judges"] if engines else ["test"])
    if engines:
        os.environ.setdefault("RULEKIT_DBT", str(tool("dbt", "dbt")))
        os.environ.setdefault("RULEKIT_WRITERS", str(tool("writers", "python")))
    run_each(CHECKS)
    # Each core has a process of tests, and other libraries' idle threads would spin beside them.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start hundreds of processes
    run("pytest", "-n", "auto", "--dist", "loadfile", *(a for a in arguments if a != "--engines"))


def benchmark(arguments: list[str]) -> None:
    if not arguments:
        sys.exit(__doc__)
    name, environment = arguments[0], ENVIRONMENT
    if name in ("risk", "scorecard", "drift"):  # optbinning's pins conflict with other peers'
        environment = ROOT / ".venv-risk"
        set_up(environment, ["--editable", "."], ["risk"])
    else:
        install(["postgres", "spark"], ["test", "judges", "peers"])
    if name == "sql":
        os.environ.setdefault("RULEKIT_ORBITAL", str(tool("orbital", "python")))
    if name == "mining":
        os.environ.setdefault("PYSUBGROUP_PYTHON", str(tool("subgroups", "python")))
    run("python", "-m", f"benchmarks.{name}", *arguments[1:], environment=environment)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("rulekit needs Python 3.11 or later")
    tasks = {task.__name__: task for task in (demo, test, benchmark)}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](sys.argv[2:])
