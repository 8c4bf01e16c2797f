import io

import openpyxl
import pytest
from hypothesis import given, settings

import rulekit
from rulekit.audit.verification.comparing import Oracle
from rulekit.audit.verify import verify
from rulekit.errors import UnsupportedError
from rulekit.export.targets import export
from rulekit.export.workbook import writing
from rulekit.export.workbook.recalculation import WorkbookScorer, recalculated
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from tests.support.programs import combined_programs, edge_rows, programs
from tests.support.workbooks import (
    AFTER_EDITS,
    STRATEGY,
    committee_edits,
    edited,
    require_libreoffice,
    retype,
    within_range,
)

HEAD = "rulekit 3\ninput x: number\ninput t: text\noutput y: number\n"
ENDLESS = parse(HEAD + "rules { if -inf < x <= 0 then 1  if x < inf then 2  else 3 }")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require_libreoffice()
    return tmp_path_factory.mktemp("office")


@pytest.fixture(autouse=True)
def few_rows(monkeypatch):
    monkeypatch.setattr(writing, "SCORED_ROWS", 3)


def faults_of(exports, folder, n_rows):
    """For each program and workbook, the wrong answers on rows at the cuts."""
    runs = []
    for program, content in exports:
        scorer = WorkbookScorer(program, content, folder)
        oracle = Oracle(program, [scorer])
        cases = oracle.cases(edge_rows(program, 4 * n_rows), is_new=False)
        runs.append((scorer, oracle, [case for case in cases if scorer.holds(case.row)][:n_rows]))
    saved = recalculated([s.with_rows([c.row for c in cases]) for s, _, cases in runs], folder)
    assert sum(len(cases) for _, _, cases in runs) > len(runs) * n_rows / 2
    for (scorer, oracle, cases), content in zip(runs, saved):
        replies = zip(cases, scorer.answers(content, len(cases)), strict=True)
        found = ((c.row, c.expected, oracle.faults(c, reply, False)) for c, reply in replies)
        yield [fault for fault in found if fault[-1]]


def test_generated_programs_are_scored_exactly(folder):
    drawn = []

    @settings(max_examples=10)
    @given(programs(format_2=True) | combined_programs(examples=False, format_2=True))
    def draw(program):
        drawn.append(program)

    draw()
    drawn = list(map(within_range, drawn))
    exports = [(program, export(program, "xlsx")) for program in drawn]
    for program, faults in zip(drawn, faults_of(exports, folder, 25), strict=True):
        assert faults == [], to_text(program)


def test_the_scores_follow_the_tables_and_a_broken_table_scores_nothing(folder):
    def retyped(old, new):
        return STRATEGY, edited(STRATEGY, lambda book: retype(book["Card"], old, new))

    changed = edited(STRATEGY, committee_edits)
    exports = [
        (STRATEGY, export(STRATEGY, "xlsx")),
        (AFTER_EDITS, changed),
        (ENDLESS, export(ENDLESS, "xlsx")),
        (STRATEGY, changed),
        retyped("> 24", "over 24"),
        retyped("> 24", "> 25"),
        retyped("> 24", ">= 24"),
    ]
    same, followed, endless, stale, *broken = faults_of(exports, folder, 60)
    assert (same, followed, endless) == ([], [], [])
    assert stale
    told = ["Card: cannot read row 10", "No row of months holds. ", "Bands of months overlap. "]
    assert [{fault[-1]["error"] for fault in faults} for faults in broken] == [{t} for t in told]


def test_verify_runs_a_saved_workbook_and_finds_an_edit(folder):
    program = parse(HEAD + 'rules { if x <= 5 and t == "a" then 1  else 2 }')
    (folder / "a.xlsx").write_bytes(edited(program, lambda b: retype(b["Rules"], "<= 5", "<= 6")))
    (run,) = verify(program, scorer=folder / "a.xlsx").engines
    assert run.edited
    assert run.n_mismatches
    assert all(5 < wrong.row["x"] <= 6 and wrong.row["t"] == "a" for wrong in run.mismatches)


def test_the_command_needs_a_file_that_ends_in_xlsx(cli, tmp_path):
    (tmp_path / "a.rules").write_text(to_text(STRATEGY))
    command = ["export", "a.rules", "--to", "xlsx"]
    assert "name a file with -o" in cli(*command).output
    assert "end it in .xlsx" in cli(*command, "-o", "a.xls").output
    assert cli(*command, "-o", "a.xlsx").exit_code == 0
    assert cli("import", "a.xlsx").stdout == to_text(STRATEGY)


def test_text_in_a_column_of_numbers_is_not_scored(folder):
    program = parse(HEAD + "rules { if x <= 5 then 1  else 2 }")
    replies = WorkbookScorer(program, export(program, "xlsx"), folder).replies([{"x": "3"}])
    assert replies[0][0].error == "Column B needs a number. "


def test_no_text_of_the_user_is_a_formula():
    texts = ["=1+1", "+A1", "@SUM(1)", "{=A1}", '")&NOW()&("', "<r><t>x</t></r>"]
    labels = ", ".join(f'"{text}"'.replace('")&NOW()&("', r"\")&NOW()&(\"") for text in texts)
    program = parse(f"""rulekit 3
        input `=A1`: text
        output `=B1`: {{{labels}}}
        rules {{ `=C1`: if `=A1` in {{{labels}}} then "=1+1"  else "<r><t>x</t></r>"  # =D1
        }}""")
    book = openpyxl.load_workbook(io.BytesIO(export(program, "xlsx")))
    cells = [cell for page in book for row in page.rows for cell in row]
    formulas = "\n".join(cell.value for cell in cells if cell.data_type == "f")
    assert not [text for text in [*texts, "=A1", "=B1", "=C1", "=D1"] if text in formulas]
    assert {*texts, "=A1", "=B1", "=C1", "=D1"} <= {c.value for c in cells if c.data_type == "s"}


def test_a_cut_of_more_than_15_digits_is_named(caplog):
    book = openpyxl.load_workbook(io.BytesIO(export(STRATEGY, "xlsx")))
    assert "burden at 0.30000000000000004" in caplog.text
    assert any("15 digits" in str(text) for _, text in book["Summary"].values)


@pytest.mark.parametrize(
    ("rules", "told"),
    [
        (" ".join(f"if x < {n} then {n}" for n in range(2_000)), "2,001 rules .* limits are 2,000"),
        ("if x < 1e308 then 1", r"cannot hold 1e\+308"),
    ],
    ids=["large", "huge"],
)
def test_what_a_workbook_cannot_hold_is_refused(rules, told):
    with pytest.raises(UnsupportedError, match=told):
        export(parse(f"{HEAD} rules {{ {rules} else 0 }}"), "xlsx")


def test_a_class_named_as_the_column_of_totals_is_refused():
    program = parse('rulekit 3 output y: {"(all)", "b"} rules { else "b" ["(all)": 1, "b": 2] }')
    with pytest.raises(UnsupportedError, match="cannot count a class"):
        export(program, "xlsx")


def test_weighted_sums_are_not_called_rows(tmp_path):
    text = """rulekit 3 input x: number output y: {0, 1}
        rules { if x > 1 then 1 [0: 20, 1: 30] else 0 [0: 900, 1: 5] } about { weighted: true }"""
    model, path = rulekit.parse(text), tmp_path / "weighted.xlsx"
    path.write_bytes(model.export("xlsx"))
    cells = {cell for sheet in openpyxl.load_workbook(path) for row in sheet.values for cell in row}
    assert "Weighted rows" in cells and "Rows" not in cells
    assert rulekit.from_model(path) == model
