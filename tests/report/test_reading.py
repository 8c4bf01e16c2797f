"""The page as people read it: on a phone, on paper, in the dark, and in two browsers."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import rulekit
from rulekit.language.spelling import string_text
from tests.support.needs import require
from tests.support.pages import CUT_OFF, LOANS, RULE_ORDER, enter, long_list, texts

COLOURS = "['backgroundColor', 'color'].map((name) => getComputedStyle(document.body)[name])"
NOTE_ORDER = f"addEventListener('beforeprint', () => {{ window.printed = {RULE_ORDER}; }})"
WEIGHT = """rulekit 2
input kg: number missing {-999} default 80
output size: {"small", "large"}
rules {
  if kg > 100 then "large"
  if kg > 68.4 then "small"
  else "small"
}"""


def lightness(colour):
    return sum(map(int, colour.strip("rgb()").split(","))) / 765


@pytest.mark.parametrize("width", [390, 1280])
def test_nothing_is_cut_off(visit, examples, full_page, width):
    tree = rulekit.learn(examples / "penguins.csv", "species", learner="cart", form="tree")
    for html in (full_page, rulekit.parse(LOANS).report(), tree.report(), long_list(40).report()):
        page = visit(html)
        page.set_viewport_size({"width": width, "height": 800})
        page.click("#tree >> text=Open all")
        assert page.evaluate(CUT_OFF) == []


def test_dark_mode_is_dark_and_paper_stays_white(visit, full_page):
    page = visit(full_page)
    page.emulate_media(color_scheme="dark")
    paper, ink = map(lightness, page.evaluate(COLOURS))
    assert paper < 0.2 < 0.8 < ink
    page.emulate_media(media="print")
    assert lightness(page.evaluate(COLOURS)[0]) == 1


def test_a_sorted_list_says_so_and_prints_in_rule_order(visit):
    page = visit(long_list(40).report())
    in_order = page.evaluate(RULE_ORDER)
    page.click(".rules th >> text=Rows")
    page.fill("#search", "x < 39")
    by_rows = page.evaluate(RULE_ORDER)
    assert by_rows != in_order
    assert "Sorted by Rows" in page.inner_text("#rules")
    assert "from the top" not in page.inner_text("#rules")
    page.evaluate(NOTE_ORDER)
    page.pdf()
    assert (page.evaluate("printed"), page.evaluate(RULE_ORDER)) == (in_order, by_rows)
    page.emulate_media(media="print")
    assert page.locator(".rules tbody tr:visible").count() == 40


@pytest.mark.parametrize("visit", ["de-DE", "en-GB"], indirect=True)
def test_a_decimal_comma_is_read_or_refused(visit):
    page = visit(rulekit.parse(WEIGHT).report())

    def rule_for(text):
        page.fill("#row input", "")
        page.locator("#row input").press_sequentially(text)
        return page.inner_text("#fired") if page.is_visible("#answer") else None

    assert [rule_for(text) for text in ("68,3", "68.5", "68,5")] == ["3", "2", "2"]
    assert page.inner_text("#row small") == "Read as 68.5"
    assert [rule_for(text) for text in ("1.250,5", "1 250", "0x10", "1,250")] == [None] * 4
    assert "write 1250 or 1,2500" in page.inner_text("#problem")
    assert rule_for("1.250") == (None if page.evaluate("navigator.language") == "de-DE" else "3")


def test_the_default_and_the_highlight_are_explained_where_they_act(visit):
    page = visit(rulekit.parse(WEIGHT).report())
    assert page.locator(".lit").count() == 0
    for text, hint in [("", "Missing"), ("-999", "This means missing")]:
        page.fill("#row input", text)
        assert page.inner_text("#row small") == f"{hint}, so the default 80 is used"
        assert page.inner_text("#fired") == "2"
    assert "Try a row" in page.locator("tr.lit .wide").evaluate(
        "e => getComputedStyle(e, '::after').content"
    )
    assert page.is_visible("#path")


def test_a_label_that_is_not_the_likeliest_is_explained(visit):
    page = visit(
        rulekit.parse("""rulekit 3
        input x: number
        output y: {"good", "bad"} event "bad" costs {"bad" as "good": 3}
        abstain if x < 0
        rules {
          policy watch: if x > 9 then "bad"  ["good": 99, "bad": 1]
          if x > 5 then "bad"  ["good": 6, "bad": 4]
          else "good"  ["good": 9, "bad": 1]
        }""").report()
    )
    said = {}
    for x in (10, 6, 1, -1):
        enter(page, "x", x)
        said[x] = page.inner_text("#answer")
    assert "the rule sets the label" in said[10]
    assert "a rule of policy" in said[10]
    assert "Taking bad for good costs 3" in said[6]
    assert "a risk of 25.0%" in said[6]
    assert "likeliest" not in said[1]
    assert said[-1].startswith("No answer")
    assert "no answer if x < 0" in page.inner_text("#rules")


def test_search_finds_the_phrase_and_values_are_as_typed(visit):
    name = 'O\'Brien "Jr" \\'
    tests = ['Records == "yes"', 'Records != "yes" and x == 3', f"who == {string_text(name)}"]
    rules = "\n".join(f"if {test} then 1" for test in [*tests, *(f"x < {n}" for n in range(40))])
    inputs = "input Records: text\ninput who: text\ninput x: number"
    page = visit(
        rulekit.parse(
            f"rulekit 1\n{inputs}\noutput y: {{0, 1}}\nrules {{\n{rules}\nelse 0\n}}"
        ).report()
    )
    for phrase, found in [('Records == "yes"', tests[0]), (name, f'who == "{name}"')]:
        page.fill("#search", phrase)
        assert texts(page, ".rules tbody tr:visible .tests") == [found]
    assert name in texts(page, "option")


def test_every_step_and_every_value_can_be_read(visit):
    blocks = "".join(
        f"rules t{n}: number {{\nif x > {n} then {n}.25\nelse 0\n}}\n" for n in range(45)
    )
    total = " + ".join(f"t{n}" for n in range(45))
    words = [f"word{n}" for n in range(500)]
    page = visit(
        rulekit.parse(f"""rulekit 1
        input x: number
        input w: text
        output y: {{0, 1}}
        {blocks}
        let total = {total}
        rules {{
          if total > 3 and w in {{{", ".join(map(string_text, words))}}} then 1
          else 0
        }}""").report()
    )
    page.click("#steps >> text=Open all")
    steps = " ".join(page.inner_text("#steps").split())
    assert total in steps
    assert all(f"if x > {n} then {n}.25" in steps for n in range(45))
    assert all(f'"{word}"' in page.inner_text("#rules") for word in words[::50])


@pytest.fixture
def firefox():
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    driver = shutil.which("geckodriver")
    require(program and driver, "Firefox and geckodriver are not on the PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("intl.accept_languages", "de-DE")
    options.set_preference("layout.css.prefers-color-scheme.content-override", 0)  # dark
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        yield browser


def test_firefox_in_german_and_in_the_dark(firefox, full_page, tmp_path):
    def show(html):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        firefox.get((tmp_path / "page.html").as_uri())

    def value(expression):
        return firefox.execute_script(f"return ({expression})")

    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    show(full_page)
    for width in (390, 1280):
        size = {"width": width, "height": 800}
        firefox.browsing_context.set_viewport(context=firefox.current_window_handle, viewport=size)
        assert (value("innerWidth"), value(CUT_OFF)) == (width, [])
    assert lightness(value(COLOURS)[0]) < 0.2
    before = find("#reading").text
    find("#slider").send_keys(webdriver.Keys.ARROW_LEFT)
    assert find("#reading").text != before
    in_order = value(RULE_ORDER)
    find(".rules th:nth-child(4) button").click()
    assert value(RULE_ORDER) != in_order
    value(NOTE_ORDER)
    firefox.print_page()
    assert value("window.printed") == in_order
    show(rulekit.parse(WEIGHT).report())
    find("#row input").clear()
    find("#row input").send_keys("68,5")
    assert (value("navigator.language"), find("#fired").text) == ("de-DE", "2")
