"""What a user of each export sees: its files, its checks, and `verify`."""

import json
import os
import platform
import shutil
import subprocess
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from lxml import etree

import rulekit
from rulekit.errors import SettingError, UnsupportedError
from tests.support.needs import require
from tests.support.programs import edge_rows

CARD = """\
rulekit 2

input age: number missing {-999}
input job: text trim
input `has car`: boolean
input opened: date

output risk: {"good", "bad"} event "bad"

rules by_age: number {
  if age < 25 then -12
  else 8
}

rules by_job: number {
  if job in {"temp", "none", "self"} and `has car` == false then -10
  else 4
}

let points = 600 + by_age + by_job
let chance = sigmoid((590 - points) / 20)

abstain if age is missing

rules with probabilities chance {
  recent: if opened > 2024-03-01 then "bad"
  if chance >= 0.5 then "bad"
  else "good"
}

reason age code "R01" wording "Young"
"""
IS_X86 = platform.machine() == "x86_64"
ROW = {"age": 20, "job": "temp", "has car": True, "opened": "2020-01-31"}
FILES = {"javascript": "card.mjs", "java": "Card.java", "c": "card.c", "pmml": "card.pmml"}
# Edits of an export, each of which changes some answer.
TAMPERING = {
    "javascript": [("age < 25", "age <= 25"), ("-12;", "-12.000001;"), ("R01", "R02")],
    "java": [("age < 25", "age <= 25"), ("-12.0", "-12.000001"), ("R01", "R02")],
    "c": [("age < 25", "age <= 25"), ("-12.0", "-12.000001"), ("R01", "R02")],
    "pmml": [('"lessThan" value', '"lessOrEqual" value'), ("-12.0", "-12.000001"), ("R01", "R02")],
}


@pytest.fixture
def card(cli):
    Path("card.rules").write_text(CARD)
    return rulekit.parse(CARD)


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("target", FILES, indirect=True)
def test_verify_runs_a_saved_scorer_and_finds_an_edit(cli, card, target):
    file = Path(FILES[target.name])
    options = ["--to", target.name, "--emit", "points", "--reasons", 2, "-o", file]
    assert cli("export", "card.rules", *options).exit_code == 0
    result = cli("verify", "card.rules", "--scorer", file, "--rows", 100)
    assert result.exit_code == 0, result.output
    assert "rule, points, reason_1 and reason_2" in " ".join(result.output.split())
    file.write_text(file.read_text().replace(*TAMPERING[target.name][0]))
    result = cli("verify", "card.rules", "--scorer", file, "--rows", 100, "--json")
    assert result.exit_code == 1
    assert '"age": 25' in result.output


def test_tampered_exports_give_other_answers(card, target):
    program, edits = card.program, [("", ""), *TAMPERING[target.name][1:]]
    texts = [target.write(program, n, reasons=2).replace(*edit) for n, edit in enumerate(edits)]
    found = target.mismatches([(program, text, edge_rows(program, 200)) for text in texts])
    assert list(map(bool, found)) == [False, True, True]


@pytest.mark.parametrize("name", ["javascript", "c"])
def test_a_file_that_cannot_be_run_is_an_error(cli, card, target_for, name):
    Path(FILES[target_for(name).name]).write_text("this is not a program")
    result = cli("verify", "card.rules", "--scorer", FILES[name])
    assert result.exit_code == 2
    assert f"{FILES[name]}: cannot be run" in result.output


@pytest.mark.parametrize(
    ("name", "remedy"), [("javascript", "Node.js"), ("java", "JDK"), ("c", "gcc"), ("pmml", "JDK")]
)
def test_an_absent_tool_is_named(cli, card, monkeypatch, name, remedy):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    result = cli("verify", "card.rules", "--on", name)
    assert result.exit_code == 2
    assert remedy in result.output


def test_declarations_go_beside_an_export_but_replace_no_other_file(cli, card):
    assert cli("export", "card.rules", "--to", "javascript", "-o", "card.js").exit_code == 0
    assert '"has car": boolean | null;' in Path("card.d.ts").read_text()
    assert cli("export", "card.rules", "--to", "javascript", "-o", "card.js").exit_code == 0
    Path("card.h").write_text("// mine")
    assert cli("export", "card.rules", "--to", "c", "-o", "card.c").exit_code == 2
    assert Path("card.h").read_text() == "// mine"
    assert not Path("card.c").exists()


def test_a_java_class_is_named_after_its_file(cli, card):
    export = ("export", "card.rules", "--to", "java", "--name", "com.bank.Risk", "-o")
    assert "Risk.java" in cli(*export, "Other.java").output
    assert cli(*export, "Risk.java").exit_code == 0
    assert "package com.bank;" in Path("Risk.java").read_text()
    for name in ("my-scorer", "class", "com.int.Risk", "Math", "A {} class B"):
        with pytest.raises(SettingError, match="cannot be named"):
            card.export("java", name=name)


def test_javascript_checks_its_inputs(card, target_for):
    target_for("javascript")
    Path("card.mjs").write_text(card.export("javascript", emit=["points"], reasons=1))
    changes = [{}, {"age": None}, {"age": "20"}, {"job": 3}, {"has car": 2}]
    changes += [{"opened": day} for day in ("2023-02-30", "2020-01-31T10:00Z", "31/01/2020")]
    rows = [*(ROW | change for change in changes), {"age": 20}]
    Path("use.mjs").write_text(f"""import {{ score }} from "./card.mjs";
        const tried = (row) => {{ try {{ return score(row); }} catch (e) {{ return `${{e}}`; }} }};
        console.log(JSON.stringify({json.dumps(rows)}.map(tried)));""")
    answer, no_answer, *errors = json.loads(output_of("node", "use.mjs"))
    assert answer["numbers"] == {"points": 592}
    assert answer["reasons"] == [{"name": "age", "text": "R01: Young", "amount": 20}]
    assert (no_answer["prediction"], no_answer["rule"]) == (None, "abstain")
    named = ["age", "job", "has car", "opened", "opened", "opened", "job"]
    assert [(e.partition(":")[0], e.split('"')[1]) for e in errors] == [
        ("TypeError", name) for name in named
    ]


def test_java_checks_its_inputs(card, target_for):
    target_for("java")
    use = """import java.util.*;
    class Use {
        static void attempt(String key, Object value) {
            Map<String, Object> row = new HashMap<>(
                Map.of("age", 20, "job", "temp", "has car", true, "opened", "2024-03-01 23:59"));
            if (value == null) row.remove(key); else row.put(key, value);
            try { System.out.println(Scorer.predict(row)); }
            catch (IllegalArgumentException error) {
                System.out.println(error.getMessage().split("\\"")[1]);
            }
        }
        public static void main(String[] arguments) {
            attempt("age", new java.math.BigDecimal("20.5"));
            System.out.println(Scorer.predict(new double[] {20, 0, 0}, "temp"));
            attempt("age", "20"); attempt("job", null); attempt("job", 3); attempt("has car", 2);
            attempt("opened", "2023-02-30"); attempt("opened", java.time.Instant.EPOCH);
        }
    }"""
    Path("Use.java").write_text(use)
    Path("Scorer.java").write_text(card.export("java"))
    output_of("javac", "-Xlint:all", "-Werror", "Use.java", "Scorer.java")
    found = output_of("java", "Use").splitlines()
    assert found == ["good", "bad", "age", "job", "job", "has car", "opened", "opened"]


def test_c_links_through_its_header_and_checks_its_inputs(cli, card, target_for):
    target_for("c")
    assert cli("export", "card.rules", "--to", "c", "--name", "risk", "-o", "card.c").exit_code == 0
    Path("use.c").write_text("""#include <stdio.h>
    #include "card.h"
    int main(void) {
        risk_row row = {.age = 20, .job = " temp ", .has_car = 0, .opened = 0};
        risk_answer answer;
        printf("%s", risk_classes[risk_predict(&row)]);
        row.has_car = 2;
        printf(" %d %d %s", risk_predict(&row), risk_score(&row, &answer), risk_check(&row));
    }\n""")
    output_of("cc", *os.environ["CFLAGS"].split(), "use.c", "card.c", "-lm", "-o", "use")
    assert output_of("./use") == "bad -1 -1 has car"


@pytest.mark.parametrize(
    ("flag", "told"),
    [
        ("-ffast-math", "fast math would change"),
        ("-funsafe-math-optimizations", "fast math would change"),
        ("-D_M_FP_FAST", "fast math would change"),  # as MSVC's /fp:fast defines
        ("-fsingle-precision-constant", "single_precision_constants_would_change"),
        *((f"-mfpmath={unit}", "64-bit doubles") for unit in ("both", "387") if IS_X86),
    ],
)
def test_c_does_not_compile_where_its_answers_would_change(card, flag, told):
    require(shutil.which("gcc"), "gcc is not installed")
    Path("card.c").write_text(card.export("c"))
    result = subprocess.run(["gcc", flag, "-c", "card.c"], capture_output=True, text=True)
    assert result.returncode and told in result.stderr


@pytest.mark.parametrize("name", ["card.cjs", "card.CJS", "card.cts"])
def test_javascript_is_not_written_under_a_name_of_commonjs(cli, card, name):
    result = cli("export", "card.rules", "--to", "javascript", "-o", name)
    assert (result.exit_code, Path(name).exists()) == (2, False)
    assert "end it in .mjs" in result.stderr


def test_fused_multiply_add_would_change_this_answer(target_for):
    c = target_for("c")
    if "__FP_FAST_FMA " not in output_of("cc", "-march=native", "-dM", "-E", "-xc", os.devnull):
        pytest.skip("this processor does not fuse products and sums")
    text = "rulekit 1\ninput x: number\noutput y: number\npredict 0.1 * x - 1 else 0\n"
    program, rows = rulekit.parse(text).program, [{"x": 10.0}]
    unguarded = c.write(program, 1).replace("volatile ", "")
    safe, fused = c.mismatches([(program, c.write(program), rows), (program, unguarded, rows)])
    assert fused and not safe


def test_pmml_is_valid_and_a_scorecard_carries_its_reason_codes(card, target_for, generated):
    target_for("pmml")
    jars = Path(find_spec("jpmml_evaluator").origin).with_name("dependencies")
    with zipfile.ZipFile(next(jars.glob("pmml-model-[0-9]*.jar"))) as jar:
        schema = etree.XMLSchema(etree.fromstring(jar.read("pmml.xsd")))
    for program, options in generated:
        text = target_for("pmml").write(program, **options)
        schema.assertValid(etree.fromstring(text.encode()))
    document = etree.fromstring(card.export("pmml").encode())
    schema.assertValid(document)
    assert document.find(".//{*}Scorecard").get("reasonCodeAlgorithm") == "pointsBelow"
    found = document.iterfind(".//{*}Characteristic")
    assert [(c.get("reasonCode"), c.get("baselineScore")) for c in found] == [
        ("R01", "8.0"),
        ("by_job", "4.0"),
    ]
    assert document.find(".//{*}OutputField[@name='reason_1']") is not None


def test_users_text_stays_text(target):
    label = "</script><!-- */ \\u000a ??/ ]]> ${x} \u2028 é😀\\"
    quoted = '"' + label.replace("\\", "\\\\").replace("\u2028", "\\u{2028}") + '"'
    name = f"`{quoted[1:-1]}`"
    program = rulekit.parse(f"""rulekit 1
        input __proto__: text
        input constructor: number
        output {name}: {{{quoted}, ""}}
        let `{quoted[1:-1]} 2` = constructor
        rules {{
          `{quoted[1:-1]} 3`: if __proto__ == {quoted} then {quoted}
          if constructor > 0 then {quoted}
          else ""
        }}""").program
    text = target.write(program, emit=[f"{label} 2"], reasons=1)
    assert target.name == "c" or ("</script" not in text and "<!--" not in text)
    target.assert_agrees([(program, text, edge_rows(program))])


@pytest.mark.parametrize(("name", "character"), [("c", "0"), ("pmml", "1")])
def test_text_that_a_target_cannot_hold_is_refused(name, character):
    model = rulekit.parse(CARD.replace("temp", f"te\\u{{{character}}}mp"))
    with pytest.raises(UnsupportedError, match="cannot hold"):
        model.export(name)
