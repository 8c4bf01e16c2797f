"""Programs that a workbook can hold, and editing one as a person would."""

import io
import re
import shutil

import openpyxl

from rulekit.export.targets import export
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from tests.support.needs import require

_TEXT = """rulekit 3
input months: number special {-9} missing {-999}
input home: text trim default "rent"
input income: number default 50
input debt: number
input since: date
input vip: boolean
output status: {"bad", "good"} event "bad"

let burden = debt / income
rules months_points: number {
  if months == -9 then 0  ["bad": 5, "good": 5]
  if months <= 6 or missing then 12  ["bad": 20, "good": 30]  # thin files
  if months <= 24 then 25  ["bad": 10, "good": 60]
  else 40  ["bad": 5, "good": 90]
}
rules home_points: number {
  if home in {"own", "=1+1"} then 30
  if home == "rent" then 10
  else 0
}
rules burden_points: number { if burden < 0.30000000000000004 then 20.000000000000004  else 0 }
let points = 500 + months_points + home_points + burden_points
let risk = sigmoid((600 - points) / 20 * log(2) - log(50))
abstain if debt < 0

rules with probabilities risk {
  policy newcomer: if since > 2024-03-01 and vip == false then "bad"
  if points <= 540 then "bad"
  else "good"
}
rules grade: text { if risk < 0.05 then "A"  if risk < 0.2 then "B"  else "C" }
rules limit: number { if status == "bad" then missing  if grade == "A" then 9000  else 2000 }

scorecard points base_points 600 base_odds 50 pdo 20 baseline best
require if debt >= 0 and since > 2024-03-01 and vip == false then "bad"
reason months code "R1" wording "Short history"
reason home code "=R2"
"""
STRATEGY = parse(_TEXT)


def require_libreoffice():
    require(shutil.which("soffice"), "LibreOffice is not on the PATH")


def within_range(program):
    """The program with ordinary numbers for those that no spreadsheet holds."""
    text = to_text(program)
    found = sorted(set(re.findall(r"\binf\b|[\d.]+e[-+]3\d\d", text)), key=float)
    for n, number in enumerate(found, 11):  # they stay distinct, as marks and codes must be
        tame = f"{n}e-299" if float(number) < 1 else f"{n}e+299"
        text = re.sub(rf"(?<![\w.]){re.escape(number)}\b", tame, text)
    return parse(text)


def edited(program, edit):
    book = openpyxl.load_workbook(io.BytesIO(export(program, "xlsx")))
    edit(book)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def cell_with(page, value):
    return next(cell for row in page.rows for cell in row if cell.value == value)


def retype(page, old, new):
    cell_with(page, old).value = new


def swap_rows(page, one, other):
    for a, b in zip(page[one], page[other]):
        if "f" not in (a.data_type, b.data_type):
            (a.value, a.data_type), (b.value, b.data_type) = [
                (c.value, c.data_type) for c in (b, a)
            ]


def committee_edits(book):
    """New points, base points and reason; a moved cut; rows added, removed and reordered."""
    card, grades = book["Card"], book["grade"]
    retype(card, 25, 27)
    retype(card, 500, 495)
    retype(card, "R1", "R9")
    retype(card, "<= 6 or missing", "<=9 or Missing")
    retype(card, "> 6 and <= 24", "> 9 and <= 24")
    swap_rows(card, 8, 10)
    card.insert_rows(11)
    card["A11"], card["B11"], card["C11"] = "home", "Own;boat", 18
    grades.delete_rows(7)
    grades.append([None, "< 10%", "A-"])
    swap_rows(book["limit"], 6, 7)


AFTER_EDITS = parse(
    _TEXT.replace("then 25", "then 27")
    .replace("500 +", "495 +")
    .replace('"R1"', '"R9"')
    .replace("<= 6 or", "<= 9 or")
    .replace('if home == "rent"', 'if home in {"Own", "boat"} then 18  if home == "rent"')
    .replace('0.2 then "B"', '0.1 then "A-"')
    .replace('  if grade == "A" then 9000', "")
    .replace('if status == "bad" then', 'if grade == "A" then 9000  if status == "bad" then')
)
