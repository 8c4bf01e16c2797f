"""The JavaScript, Java and C scorers beside m2cgen's, and the C one beside tl2cgen's.

python -m benchmarks.targets [javascript] [java] [c]

Each language runs all its scorers in one process, in turns, on the same rows. The peers give
probabilities, so their label is the largest of those. Labels are checked against the original's.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import m2cgen
import numpy as np
from lightgbm import LGBMClassifier

import rulekit
from benchmarks import datasets
from benchmarks.harness import duration, print_header, print_row, race, start_race
from benchmarks.python_scorer import print_means, trees

ROWS, TURNS = 10_000, 30

# Each prints, for every turn of every job: its name, the seconds, and a checksum of the labels.
JAVASCRIPT = """
import { readFileSync } from "node:fs";
import * as ours from "./ours.mjs";
import { score } from "./theirs.mjs";
const lists = readFileSync("rows.txt", "utf8").trim().split("\\n")
  .map((line) => line.split(" ").map(Number));
const named = (row) => Object.fromEntries(ours.INPUTS.map((name, n) => [name, row[USED[n]]]));
const objects = JSON.parse(JSON.stringify(lists.map(named)));
function label(shares) {
  let best = 0;
  for (let c = 1; c < N_LABELS; c++) best = shares[c] > shares[best] ? c : best;
  return best;
}
const jobs = {
  "rulekit:label": (r) => ours.predict(objects[r]),
  "rulekit:probabilities": (r) => ours.score(objects[r]).prediction,
  "m2cgen:array": (r) => label(score(lists[r])),
  "m2cgen:object": (r) => { const row = objects[r]; return label(score([FIELDS])); },
};
for (let turn = 0; turn < TURNS; turn++) for (const [name, job] of Object.entries(jobs)) {
  let sum = 0;
  const start = performance.now();
  for (let r = 0; r < ROWS; r++) sum += r * job(r);
  console.log(name, (performance.now() - start) / 1e3, sum);
}
"""
JAVA = """
import java.nio.file.*;
import java.util.*;
import java.util.function.IntToLongFunction;
public class Race {
    static int label(double[] shares) {
        int best = 0;
        for (int c = 1; c < N_LABELS; c++) best = shares[c] > shares[best] ? c : best;
        return best;
    }
    public static void main(String[] arguments) throws Exception {
        double[][] rows = Files.lines(Path.of("rows.txt"))
            .map(line -> Arrays.stream(line.split(" ")).mapToDouble(Double::parseDouble).toArray())
            .toArray(double[][]::new);
        double[][] used = Arrays.stream(rows)
            .map(row -> Arrays.stream(new int[] USED).mapToDouble(n -> row[n]).toArray())
            .toArray(double[][]::new);
        Map<String, IntToLongFunction> jobs = Map.of(
            "rulekit:label", r -> Scorer.predict(used[r]),
            "rulekit:probabilities", r -> Scorer.score(used[r]).prediction,
            "m2cgen:array", r -> label(Model.score(rows[r])));
        for (int turn = 0; turn < TURNS; turn++) jobs.forEach((name, job) -> {
            long sum = 0, start = System.nanoTime();
            for (int r = 0; r < ROWS; r++) sum += r * job.applyAsLong(r);
            System.out.println(name + " " + (System.nanoTime() - start) / 1e9 + " " + sum);
        });
    }
}
"""
C = """
#include <stdio.h>
#include <time.h>
#include "ours.h"
#include "tl2cgen/header.h"
void score(double *input, double *output);
static double rows[ROWS][COLUMNS];
static union Entry entries[ROWS][COLUMNS];
static scorer_row used[ROWS];
#define RACE(name, job) { long sum = 0; clock_t start = clock(); \\
    for (long r = 0; r < ROWS; r++) { double p[N_LABELS] = {0}; (void)p; sum += r * (job); } \\
    printf(name " %g %ld\\n", (double)(clock() - start) / CLOCKS_PER_SEC, sum); }
static int label(const double *shares) {
    int best = 0;
    for (int c = 1; c < N_LABELS; c++) best = shares[c] > shares[best] ? c : best;
    return best;
}
int main(void) {
    FILE *file = fopen("rows.txt", "r");
    scorer_answer answer;
    int places[] = USED;
    for (int r = 0; r < ROWS; r++) {
        for (int c = 0; c < COLUMNS && fscanf(file, "%lf", &rows[r][c]) == 1; c++)
            entries[r][c].fvalue = rows[r][c];
        for (int n = 0; scorer_inputs[n].name; n++)
            *(double *)((char *)&used[r] + scorer_inputs[n].offset) = rows[r][places[n]];
    }
    for (int turn = 0; turn < TURNS; turn++) {
        RACE("rulekit:label", scorer_predict(&used[r]))
        RACE("rulekit:probabilities", (scorer_score(&used[r], &answer), answer.prediction))
        RACE("m2cgen:array", (score(rows[r], p), label(p)))
        RACE("tl2cgen:array", (predict(entries[r], 0, p), LONE ? p[0] > 0.5 : label(p)))
    }
}
"""


def run(folder: Path, *command: str) -> tuple[str, float]:
    """A command's output, and the processor time that it took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return output.stdout, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def filled_in(source: str, peer, **more: object) -> str:
    more |= {"COLUMNS": peer.n_features_in_, "N_LABELS": len(peer.classes_)}
    for name, value in {"ROWS": ROWS, "TURNS": TURNS, **more}.items():
        source = source.replace(name, str(value))
    return source


def in_javascript(folder: Path, model, peer, used: list[int]) -> tuple[str, dict[str, float]]:
    (folder / "ours.mjs").write_text(model.export("javascript"))
    (folder / "theirs.mjs").write_text(f"{m2cgen.export_to_javascript(peer)}export {{ score }};")
    names = dict(zip(used, (item.name for item in model.program.used_inputs)))
    fields = ", ".join(f"row.{names[c]}" if c in names else "0" for c in range(peer.n_features_in_))
    (folder / "race.mjs").write_text(filled_in(JAVASCRIPT, peer, USED=used, FIELDS=fields))
    files = {"rulekit": "ours.mjs", "m2cgen": "theirs.mjs"}
    builds = {name: run(folder, "node", file)[1] for name, file in files.items()}
    return run(folder, "node", "race.mjs")[0], builds


def in_java(folder: Path, model, peer, used: list[int]) -> tuple[str, dict[str, float]]:
    (folder / "Scorer.java").write_text(model.export("java"))
    (folder / "Model.java").write_text(m2cgen.export_to_java(peer))
    (folder / "Race.java").write_text(filled_in(JAVA, peer, USED=in_braces(used)))
    files = {"rulekit": "Scorer.java", "m2cgen": "Model.java"}
    builds = {name: run(folder, "javac", file)[1] for name, file in files.items()}
    run(folder, "javac", "Race.java")
    return run(folder, "java", "-XX:+UseSerialGC", "Race")[0], builds


def in_c(folder: Path, model, peer, used: list[int]) -> tuple[str, dict[str, float]]:
    import tl2cgen
    import treelite

    is_boosted = isinstance(peer, LGBMClassifier)
    imported = (
        treelite.frontend.from_lightgbm(peer.booster_)
        if is_boosted
        else treelite.sklearn.import_model(as_forest(peer))
    )
    tl2cgen.generate_c_code(imported, folder / "tl2cgen", {})
    (folder / "ours.c").write_text(model.export("c"))
    (folder / "ours.h").write_text(model.export("c", declarations=True))
    (folder / "theirs.c").write_text(m2cgen.export_to_c(peer))
    (folder / "race.c").write_text(filled_in(C, peer, USED=in_braces(used), LONE=int(is_boosted)))
    files = {"rulekit": "ours.c", "m2cgen": "theirs.c", "tl2cgen": "tl2cgen/main.c"}
    builds = {name: run(folder, "cc", "-O2", "-c", file)[1] for name, file in files.items()}
    run(folder, "cc", "-O2", "race.c", "ours.o", "theirs.o", "main.o", "-lm", "-o", "race")
    return run(folder, "./race")[0], builds


def in_braces(numbers: list[int]) -> str:
    return f"{{{', '.join(map(str, numbers))}}}"


def as_forest(tree):
    """treelite takes no single tree."""
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(1).fit(
        np.eye(tree.n_classes_, tree.n_features_in_), tree.classes_
    )
    forest.estimators_ = [tree]
    return forest


LANGUAGES = {"javascript": in_javascript, "java": in_java, "c": in_c}


def compare(work: str, peer, columns: int, n_classes: int) -> tuple[dict[str, float], list[list]]:
    """Print each race. Return its ratio, and for each language the times to compile."""
    X, y = datasets.synthetic(10_000 + ROWS, columns, n_classes)
    rows = X[:ROWS].astype(np.float32).astype(float)  # the peers misplace other values on a cut
    model = rulekit.from_model(peer.fit(X[ROWS:], y[ROWS:]))
    used = [model.program.inputs.index(item) for item in model.program.used_inputs]
    checksum, ratios, compiling = int(np.arange(ROWS) @ peer.predict(rows)), {}, []
    for language in sys.argv[1:] or LANGUAGES:
        with tempfile.TemporaryDirectory() as folder:
            np.savetxt(Path(folder, "rows.txt"), rows, "%.17g")
            output, builds = LANGUAGES[language](Path(folder), model, peer, used)
        best: dict[str, float] = {}
        for job, seconds, found in map(str.split, output.splitlines()):
            assert int(found) == checksum, f"{job} gives other labels in {language}"
            best[job] = min(best.get(job, np.inf), float(seconds) / ROWS)
        ours = {part: best.pop(f"rulekit:{part}") for part in ("label", "probabilities")}
        for part, time in ours.items():
            for job, theirs in best.items():
                rival = job.replace(":", ", from an ")
                race(f"{work}, {language}, {part}", time, rival, theirs)
                ratios[f"{language}, {part}, against {rival}"] = theirs / time
        compiling.append([language, *map(duration, builds.values()), ""][:4])
    return ratios, compiling


def main() -> None:
    start_race()
    ratios = [compare(*case)[0] for case in trees()]
    booster = LGBMClassifier(n_estimators=100, verbose=-1, n_jobs=1)
    _, compiling = compare("100 boosted trees", booster, 20, 2)
    print_means(ratios)
    print_header("Processor time to compile or load the booster", "rulekit", "m2cgen", "tl2cgen")
    for row in compiling:
        print_row(row)


if __name__ == "__main__":
    main()
