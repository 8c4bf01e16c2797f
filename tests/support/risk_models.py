"""Random cards, lists and formulas on three numbers, of which the true reasons are known."""

from itertools import product

from rulekit.language.parser import parse

ROWS = [dict(zip("abc", row)) for row in product([None, 0.0, 1.0, 2.0, 4.0], repeat=3)]


def _inputs(random):
    defaults = {name: random.choice([None, None, 1.0, 4.0]) for name in "abc"}
    lines = (f"input {n}: number {f'default {d}' if d else ''}\n" for n, d in defaults.items())
    return "rulekit 3\n" + "".join(lines), defaults


def _codes(random):
    return random.choice(["", 'reason a code "R5" reason b code "R5" wording "B"'])


class Card:
    def __init__(self, random):
        self.head, self.defaults = _inputs(random)
        self.bands = {name: [random.randint(0, 9) * 5 for _ in range(4)] for name in "abc"}
        self.has_interaction = random.random() < 0.3
        self.steps = "".join(
            "rules p{}: number {{ if {} is missing then {} if {} <= 0 then {} if {} <= 2 then {} "
            "else {} }}\n".format(
                name, *(x for p in points[:3] for x in (name, f"{p} [{random.randint(1, 99)}]")),
                f"{points[3]} [9]",
            )
            for name, points in self.bands.items()
        )  # fmt: skip
        extra = -20 if self.has_interaction else 0
        self.steps += f"rules pair: number {{ if a > 0 and c <= 2 then {extra} else 0 }}\n"
        self.steps += "let points = 400 + pa + pb + pc + pair\n"
        self.cut = 400 + random.randint(2, 22) * 5
        self.policy = random.choice(["", "", 'policy if b == 2 then "bad"'])
        baseline = random.choice(["best", "average"])
        self.lines = f"scorecard points baseline {baseline} {_codes(random)}"

    def is_in_best_band(self, name, row):
        value, real = row[name], self.bands[name][1:]
        return value is not None and real[(value > 0) + (value > 2)] == max(real)

    def program(self, ending="probabilities"):
        """Each ending flags the same rows."""
        output, result = 'output y: {"good", "bad"} event "bad"', "rules"
        first = "refer" if ending == "refer" else "bad"
        rules = f'if points < {self.cut} then "{first}" else "good"'
        if ending == "probabilities":
            result = "let risk = sigmoid((460 - points) / 20) rules with probabilities risk"
        elif ending != "two outcomes":
            rules = f'if points < {self.cut - 10} then "bad" {rules}'
        if ending == "refer":
            output = 'output y: {"bad", "refer", "good"}'
        return parse(
            f"{self.head}{output}\n{self.steps}{result} {{ {self.policy} {rules} }} {self.lines}"
        )


def list_model(random):
    def outcome():
        counts = f'["good": {random.randint(1, 50)}, "bad": {random.randint(1, 50)}]'
        return f'"{random.choice(["good", "bad"])}" {counts if is_counted else ""}'

    def condition():
        tests = "> 0", "<= 1", "> 2 or missing", "is missing", "is present", "== 2"
        names = random.sample("abc", random.randint(1, 3))
        return " and ".join(f"({name} {random.choice(tests)})" for name in names)

    is_counted, policy = random.random() < 0.7, random.choice(["", "", "policy"])
    rules = "".join(f"if {condition()} then {outcome()}\n" for _ in range(random.randint(1, 5)))
    return parse(
        f'{_inputs(random)[0]}output y: {{"good", "bad"}} event "bad"\n'
        f"rules {{ {policy} {rules} else {outcome()} }} {_codes(random)}"
    )


def formula_model(random):
    """A program, and a function that names the inputs which count in a row's score."""
    head, defaults = _inputs(random)
    pair = random.choice(["min(a, b)", "max(a, b)", "coalesce(a, b)", "(a - b)", "a / b", "a * b"])
    score = f"{random.randint(-4, 4)} {random.choice('+-')} {pair} - 0.5 * c"
    fallback = random.choice(["good", "bad"])
    ending = random.choice(
        [
            f'let s = {{"bad": {score}}} predict s probabilities softmax(s) else "{fallback}"',
            f"let risk = sigmoid({score}) rules with probabilities risk "
            f'{{ if risk > 0.3 {"or missing" * (fallback == "bad")} then "bad" else "good" }}',
        ]
    )

    def in_effect(row):
        a, b, c = (defaults[name] if row[name] is None else row[name] for name in "abc")
        gaps = {name for name, value in zip("abc", (a, b, c)) if value is None}
        if pair.startswith("coalesce") and None in (a, b) and a != b:
            gaps -= {"a", "b"}
        if pair == "a / b" and b == 0 and a is not None:
            gaps.add("b")
        if gaps:
            return gaps
        if pair[:3] in ("min", "max", "coa"):
            is_first = a is not None and (pair[0] == "c" or (a <= b if pair[1] == "i" else a >= b))
            return {"a" if is_first else "b", "c"}
        return {"a", "b", "c"}

    text = f'{head}output y: {{"good", "bad"}} event "bad"\n{ending} {_codes(random)}'
    return parse(text), in_effect


def some_models(random):
    cards = [Card(random).program(ending) for ending in ("probabilities", "two outcomes", "refer")]
    formulas = [formula_model(random)[0] for _ in range(6)]
    return [*cards, *(list_model(random) for _ in range(3)), *formulas]
