import os
import shutil
from importlib import import_module
from importlib.util import find_spec

import pytest
from hypothesis import given, settings

from rulekit.audit.verification.comparing import Oracle, ScorerRun
from rulekit.language.printer import to_text
from tests.support import pypmml
from tests.support.needs import require
from tests.support.programs import combined_programs, programs, programs_with_values, values_of

TOOLS = {"javascript": "node", "java": "javac", "c": "cc", "pmml": "javac", "pypmml": "java"}
PACKAGES = {"pmml": "jpmml_evaluator", "pypmml": "pypmml"}
# Where the processor can fuse a product and a sum, these let the compiler do so.
CFLAGS = "-std=c99 -O2 -march=native -ffp-contract=fast -Wall -Wextra -pedantic -Werror"
N_PROGRAMS = int(os.environ.get("RULEKIT_TARGET_PROGRAMS", 15))  # of each sort


class Target:
    """An export target whose tools are installed."""

    def __init__(self, name):
        require(shutil.which(TOOLS[name]), f"{TOOLS[name]} is not installed")
        if package := PACKAGES.get(name):
            require(find_spec(package), f"{package} is not installed")
        self.name = name.removeprefix("py")
        module = import_module(f"rulekit.export.{self.name}")
        self.target, self.chain = module.TARGET, pypmml if name == "pypmml" else module.TOOLCHAIN

    def write(self, program, index=0, **options):
        """Classes that are compiled together need names of their own."""
        named = {"name": f"Scorer{index}"} if self.name in ("java", "c") else {}
        return self.target.write(program, **named, **options)

    def mismatches(self, cases):
        """For each program, export and rows of stored values: the rows that it gets wrong."""
        found = []
        with self.chain.run_all([(program, text) for program, text, _ in cases]) as scorers:
            for scorer, (program, _, rows) in zip(scorers, cases):
                trial = ScorerRun(oracle := Oracle(program, [scorer]), scorer)
                trial.run(oracle.cases(rows, is_new=False))
                assert trial.result.n_rows == len(rows)
                found.append(list(trial.result.mismatches))
        return found

    def assert_agrees(self, cases):
        for (program, _, _), wrong in zip(cases, self.mismatches(cases), strict=True):
            assert not wrong, f"{wrong[0]}\n{to_text(program)[:4000]}"


@pytest.fixture
def target_for(monkeypatch):
    monkeypatch.setenv("CFLAGS", CFLAGS)
    return Target


@pytest.fixture(params=TOOLS)
def target(request, target_for):
    return target_for(request.param)


def drawn(strategy, count):
    found = []
    settings(max_examples=count)(given(strategy)(lambda program: found.append(program)))()
    return found


@pytest.fixture(scope="session")
def generated():
    """Programs with their options. Every other one is asked for all that it can give."""
    found = drawn(programs(format_2=True), N_PROGRAMS)
    found += drawn(combined_programs(exact=False, examples=False, format_2=True), 2 * N_PROGRAMS)
    strategies = drawn(programs_with_values(), N_PROGRAMS)
    return [(program, {"emit": values_of(program)}) for program in strategies] + [
        (program, {"emit": values_of(program), "reasons": 2} if n % 2 else {})
        for n, program in enumerate(found)
    ]


@pytest.fixture
def generated_with_examples():
    return drawn(combined_programs(exact=False), N_PROGRAMS)
