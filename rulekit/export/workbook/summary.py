"""What a workbook says in words: its titles, and all about the model that is in no table."""

from itertools import chain

from rulekit.export.fingerprint import fingerprint
from rulekit.export.workbook import layout
from rulekit.export.workbook.layout import Sheet
from rulekit.language.expressions import Name, names_in
from rulekit.language.printer import claim_text, expression_text, step_text
from rulekit.language.program import Input, Let, Predict, Program
from rulekit.language.spelling import number_text, plain, value_text
from rulekit.language.values import Kind, Value
from rulekit.wording import counted, listed, percent

_READING = [
    ("Numbers", '"<= 25", "> 25 and <= 40", "1; 2" or "not 1; 2". Dates are as in "< 2024-03-01".'),
    ("Text", '"red; blue" or "not red; blue". Letter case matters.'),
    (
        "Missing values",
        'These pass an empty cell, "missing", and a cell that ends in "or missing".',
    ),
    ("otherwise", "This row takes all that no other row of its table does."),
    (
        "Editing",
        "Change cells, or add, remove and reorder rows: the scores follow. `rulekit import` turns "
        "the saved workbook into a rule file, and `rulekit diff` shows whose answer changed.",
    ),
]


def summary_of(program: Program, sheets: list[Sheet]) -> dict[str, list[tuple[str, str]]]:
    """The lines under each heading."""
    output, lets = program.output, [s for s in program.all_steps if isinstance(s, Let)]
    answers = listed(map(plain, output.classes), None, "or") if output.classes else "a number"
    model = [("Answer", f"{output.name}: {answers}")]
    if output.classes and program.known_event is not None:
        model.append(("Event", plain(output.classes[program.known_event])))
    if program.scorecard and (scale := program.scorecard.scale):
        points, odds, pdo = map(number_text, scale)
        told = f"{points} points at odds of {odds} to 1 against the event; {pdo} more double them"
        model.append(("Scale", told))
    if program.cutoff:
        model.append(("Cut-off", f"chosen at a risk of {percent(program.cutoff.threshold)}"))
    if program.calibration:
        model.append(("Calibrated to", f"an event rate of {percent(program.calibration.rate)}"))
    model += [(key, fact) for key, fact in program.facts.items() if isinstance(fact, str)]
    model.append(("Fingerprint", f"{fingerprint(program)}, as exported"))
    if warning := long_cuts(sheets):
        model.append(("Precision", warning))
    sums = [(let.name, f"= {expression_text(output, let.expression)}") for let in lets]
    card = sheets[0].tables if sheets and sheets[0].is_card else []
    if card and (total := layout.total_of(program)):
        terms = layout.with_base(total, Name(layout.BASE_POINTS)).expression
        sums[lets.index(total)] = (total.name, f"= {expression_text(output, terms)}")
    if isinstance(program.result, Predict):
        sums.append((output.name, " ".join(step_text(program, program.result).split())))
    elif program.score:
        sums.append(("Probability", f"given by {program.score}"))
    used = (item for item in program.inputs if item.name in program.needed_with_values)
    on_card = {layout.reason_of(program, table).name for table in card}
    reasons = (reason for reason in program.reasons if reason.name not in on_card)
    sections = {
        "Model": model,
        "Sheets": [*map(_contents, sheets), (layout.SCORE, "scores the rows that you paste")],
        "Inputs": [(item.name, _described(item)) for item in used],
        "Calculations": sums,
        "Claims": [(str(n), claim_text(program, c)) for n, c in enumerate(program.claims, 1)],
        "Reasons": [(r.name, ": ".join(filter(None, (r.code, r.wording)))) for r in reasons],
        "Reading a table": _READING,
    }
    return {title: lines for title, lines in sections.items() if lines}


def titles_of(program: Program, sheet: Sheet) -> tuple[str, str]:
    """A sheet's title, and the line under it."""
    table = sheet.tables[0]
    if sheet.is_card and (total := layout.total_of(program)):
        others = set(names_in(total.expression)) - {own.name for own in sheet.tables}
        told = "A row gets the base points and those of one band for each input"
        told += f", with {listed(sorted(others))}." if others else "."
        return f"Scorecard for {program.output.name}", told
    if table.yields is None:
        return "Rows with no answer", "A row for which any of these rules holds gets no answer."
    told = "The first rule that holds gives the answer. An empty cell asks nothing."
    return f"Rules for {table.name or program.output.name}", told


def long_cuts(sheets: list[Sheet]) -> str | None:
    """A warning, if a table names a number that Excel would round."""
    found = dict.fromkeys(
        f"{column.name} at {number_text(value)}"
        for column, entry in chain(*(table.asked for sheet in sheets for table in sheet.tables))
        for value in entry.constants
        if isinstance(value, float) and float(f"{value:.15g}") != value
    )
    if not found:
        return None
    return (
        f"Excel keeps 15 digits, which cannot place the cut on {listed(found, 4)}; a value that "
        "agrees with such a cut to 15 digits may fall on the wrong side of it there"
    )


def _contents(sheet: Sheet) -> tuple[str, str]:
    n_rows = sum(len(table.rows) for table in sheet.tables)
    if sheet.is_card:
        return sheet.name, f"{counted(n_rows, 'band')} of {counted(len(sheet.tables), 'input')}"
    n_policy = sum(row.is_policy for row in sheet.tables[0].rows)
    return sheet.name, counted(n_rows, "rule") + f", with {n_policy} of policy" * bool(n_policy)


def _described(item: Input) -> str:
    def values(own: tuple[Value, ...]) -> str:
        return listed((value_text(item.kind, value) for value in own), 12)

    parts = ["true or false" if item.kind is Kind.BOOLEAN else str(item.kind)]
    parts[0] += f": {values(item.known)}" if item.known else ""
    parts += [f"no cut holds on the special codes {values(item.special)}"] * bool(item.special)
    parts += [f"read as missing: {values(item.missing)}"] * bool(item.missing)
    parts += ["spaces around it are ignored"] * item.trim
    parts += [] if item.default is None else [f"default {values((item.default,))}"]
    return "; ".join(parts)
