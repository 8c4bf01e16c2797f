import pytest
from hypothesis import given, settings

from rulekit.audit.diff import diff
from rulekit.errors import UnsupportedError
from rulekit.export.fingerprint import fingerprint
from rulekit.export.targets import export
from rulekit.export.workbook import writing
from rulekit.export.workbook.recalculation import recalculated
from rulekit.importers.convert import convert
from rulekit.importers.rules.workbook import program_in
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from tests.support.programs import combined_programs, programs
from tests.support.workbooks import (
    AFTER_EDITS,
    STRATEGY,
    cell_with,
    committee_edits,
    edited,
    require_libreoffice,
    retype,
    swap_rows,
    within_range,
)


@pytest.fixture(autouse=True, scope="module")
def few_rows():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "SCORED_ROWS", 1)
        yield


@settings(max_examples=15)
@given(programs(format_2=True) | combined_programs(examples=False, format_2=True))
def test_generated_programs_come_back_the_same(program):
    program = within_range(program)
    back = program_in(export(program, "xlsx"))
    assert back == program
    assert diff(program, back).verdict == "same"


def test_a_workbook_comes_back_after_a_spreadsheet_program_has_saved_it(tmp_path):
    require_libreoffice()
    books = [export(STRATEGY, "xlsx"), edited(STRATEGY, committee_edits)]
    same, changed = recalculated(books, tmp_path)
    (tmp_path / "same.xlsx").write_bytes(same)
    assert to_text(convert(tmp_path / "same.xlsx").program) == to_text(STRATEGY)
    for back in map(program_in, [changed, books[1]]):
        assert diff(AFTER_EDITS, back).verdict == "same"
        assert diff(STRATEGY, back).verdict == "different"
        assert (back.reasons, back.claims) == (AFTER_EDITS.reasons, STRATEGY.claims)
        assert back.policy_end == 1
        assert "# thin files" in to_text(back)


def test_an_infinite_cut_comes_back():
    program = parse("rulekit 3 input x: number output y: number rules { if x < inf then 1 else 2 }")
    assert program_in(export(program, "xlsx")) == program


def test_a_baseline_without_a_reason_code_comes_back():
    program = parse(
        "rulekit 3 input x: number output y: number rules p: number { if x < 1 then 1 else 2 } "
        "let points = 3 + p predict points else 0 "
        "scorecard points baseline below reason p baseline 2"
    )
    assert program_in(export(program, "xlsx")) == program


def test_new_points_change_nothing_else():
    back = program_in(edited(STRATEGY, lambda book: retype(book["Card"], 25, 27)))
    assert to_text(back) == to_text(STRATEGY).replace("then 25", "then 27")
    assert fingerprint(back) != fingerprint(STRATEGY)


def test_counts_that_an_edit_outdates_become_estimates():
    counted = parse(to_text(STRATEGY).replace('else "good"', 'else "good" ["good": 9]'))

    def estimates(*changes):
        book = edited(counted, lambda book: [retype(book["Card"], *own) for own in changes])
        back = program_in(book)
        return back.named["months_points"].approximate, back.block.approximate

    cut = ("<= 6 or missing", "<= 9 or missing"), ("> 6 and <= 24", "> 9 and <= 24")
    assert estimates(*cut) == ({1, 2}, {2})
    assert estimates(*cut, (60, 55)) == ({1}, {2})  # a count that was typed is taken at its word
    assert estimates((500, 495)) == (set(), {2})
    assert estimates(("R1", "R9")) == (set(), set())


def test_a_risk_may_be_typed_as_a_percentage():
    back = program_in(edited(STRATEGY, lambda book: retype(book["grade"], "< 0.05", "< 1.1 %")))
    assert to_text(back) == to_text(STRATEGY).replace("< 0.05", "< 0.011")


def test_a_typed_event_rate_is_said_to_be_ignored(caplog):
    assert program_in(edited(STRATEGY, lambda book: book["Card"].cell(7, 5, 0.9))) == STRATEGY
    assert "cell E7 is worked out from the rows by class" in caplog.text


def test_a_column_for_another_input_can_be_added():
    def edit(book):
        book["grade"].insert_cols(3)
        book["grade"]["C5"], book["grade"]["C6"] = "vip", True

    assert 'if risk < 0.05 and vip == true then "A"' in to_text(program_in(edited(STRATEGY, edit)))


@pytest.mark.parametrize(
    ("sheet", "old", "new", "told"),
    [
        ("Card", "> 24", "> 30", "Card, cell B(9|10): .* gap: a row where months = 25"),
        ("Card", "> 24", "> 20", "cell B10: .* overlaps .* cell B9: a row where months = 21"),
        ("Card", "<= 6 or missing", "<= 6", "gap: a row where months is missing"),
        ("Card", "> 24", "over 24", 'cell B10: cannot read "over 24"'),
        ("Card", "> 24", "> 24%", "cell B10: .* could be 5 or 0.05"),
        ("Card", 25, "=20+5", "cell C9: it has a formula"),
        ("Card", 25, None, "cell C9: this rule gives nothing"),
        ("Card", "home", "hmoe", 'cell A11: .* did you mean "home"'),
        ("Rules", "good", "fine", '"fine" is not "bad" or "good"'),
        ("Rules", "Policy", None, 'no heading "Policy"'),
        ("limit", "A", "D", 'sheet limit, row 7: .*"D"'),
        ("grade", "otherwise", "< 2", "row 8: a row that meets no rule"),
    ],
)
def test_a_bad_edit_is_refused_with_its_place(sheet, old, new, told):
    with pytest.raises(UnsupportedError, match=told):
        program_in(edited(STRATEGY, lambda book: retype(book[sheet], old, new)))


def test_policy_cannot_be_moved_below_other_rules_unseen():
    def edit(book):
        at = cell_with(book["Rules"], "newcomer").row
        swap_rows(book["Rules"], at, at + 1)

    with pytest.raises(UnsupportedError, match="sheet Rules, row 6: policy rules come first"):
        program_in(edited(STRATEGY, edit))
