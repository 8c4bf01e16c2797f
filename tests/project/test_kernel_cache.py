"""The disk cache of compiled kernels, their fallbacks, and their bounds."""

import os
import subprocess
import sys

import pytest

HELPER = "from rulekit.kernels import helper\n@helper\ndef added(x):\n    return x + {}\n"
KERNEL = """
import sys
import numba
for statement in sys.argv[2:]:
    exec(statement)
from rulekit.kernels import lean_kernel
from adding import added

@lean_kernel
def doubled(x):
    return 2 * added(x)

if __name__ == "__main__":
    print(doubled(eval(sys.argv[1])), sum(doubled.stats.cache_hits.values()))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "adding.py").write_text(HELPER.format(1))
    (tmp_path / "doubling.py").write_text(KERNEL)

    def start(argument, *statements, home=tmp_path / "home"):
        places = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
        command = [sys.executable, "-B", "doubling.py", argument, *statements]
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


def test_an_index_that_will_not_load_is_written_again(start, tmp_path):
    assert output(start("1")) == ["4", "0"]
    (index,) = tmp_path.glob("__pycache__/*.nbi")
    index.write_bytes(index.read_bytes().replace(b"numba.core", b"numba.gone"))
    assert [output(start("1")) for _ in range(2)] == [["4", "0"], ["4", "1"]]


def test_a_read_only_install_caches_in_the_home_folder_or_not_at_all(start, tmp_path):
    # A file in the way stops even root from making the folder.
    (tmp_path / "__pycache__").touch()
    assert [output(start("1")) for _ in range(2)] == [["4", "0"], ["4", "1"]]
    assert output(start("1", home=tmp_path / "__pycache__" / "home")) == ["4", "0"]


@pytest.mark.parametrize(
    ("gone", "hits"),
    [
        ("del numba.core.caching.FunctionCache", "0"),
        ("del numba.core.runtime.rtsys, numba.core.cpu.CPUTargetOptions", "1"),
    ],
)
def test_kernels_run_without_the_private_parts_of_numba(start, gone, hits):
    # numba's own use of its options goes through a reference that it has already taken.
    keep = "numba.njit(lambda: 0)()"
    assert [output(start("1", keep, gone)) for _ in range(2)] == [["4", "0"], ["4", hits]]


CHECKED = """
import numpy as np
import pytest
from rulekit.kernels import lean_kernel
from rulekit.learners.recipe import Recipe
from rulekit.runtime.compiled.scorer import CompiledScorer
from tests.support.trees import VARIANTS, mixed_table

with pytest.raises(IndexError):
    lean_kernel(lambda array: array[1])(np.zeros(1))
others = [("forest", {"n_estimators": 3}), ("knn", {"n_neighbors": 3}), ("rules", {})]
for learner, settings in [*VARIANTS.values(), *others]:
    recipe = Recipe.of(learner, settings)
    for n_rows, n_classes, weights in (1, 2, None), (17, 2, None), (600, 3, "real"), (600, 2, None):
        n_classes = 0 if recipe.is_regression else n_classes
        rows = mixed_table(1, n_rows, n_classes, weights, n_levels=(2, 5, 11, 300))
        CompiledScorer(recipe.fit(rows)).score(rows.table, bool(n_classes), True)
"""


def test_no_kernel_reads_or_writes_out_of_bounds(request, tmp_path):
    """The kernels are compiled without optimisation, and kept in pytest's cache."""
    (tmp_path / "checked.py").write_text(CHECKED)
    environment = os.environ | {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_OPT": "0",
        "NUMBA_CACHE_DIR": str(request.config.cache.mkdir("checked-kernels")),
        "PYTHONPATH": str(request.config.rootpath),
    }
    command = [sys.executable, tmp_path / "checked.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
