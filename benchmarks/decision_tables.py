"""Decision tables with three outputs, beside zen-engine. Both take the first rule that matches."""

import json
from random import Random

import polars as pl
import zen

import rulekit
from benchmarks.harness import best_time, race, start_race

ROWS, SINGLE_ROWS = 20_000, 1_000
NUMBERS = ("age", "income", "amount")
TEXTS = {"region": ["north", "south", "east", "west", "mid"], "channel": ["web", "shop", "phone"]}
OUTPUTS = {
    "decision": ["accept", "refer", "decline"],
    "product": ["basic", "plus", "gold", "secured"],
    "limit": list(range(500, 10_000, 500)),
}


def random_rule(random: Random, n_rules: int) -> dict[str, object]:
    """Two ranges and a text, so narrow that about a third of the rows reach the last rule."""
    text = random.choice(list(TEXTS))
    width = round(100 * (len(TEXTS[text]) / n_rules) ** 0.5)
    starts = {name: random.randrange(100 - width) for name in random.sample(NUMBERS, 2)}
    ranges = {name: (low, low + width) for name, low in starts.items()}
    return {**ranges, text: random.choice(TEXTS[text])}


def rule_file(rules: list[dict], outputs: list[dict]) -> str:
    def test(name: str, cell: object) -> str:
        return f'{name} == "{cell}"' if name in TEXTS else f"{cell[0]} <= {name} < {cell[1]}"

    def block(name: str) -> str:
        starts = [" and ".join(map(test, rule, rule.values())) for rule in rules]
        starts = [f"if {tests} then" if tests else "else" for tests in starts]
        return "\n".join(f"{start} {json.dumps(own[name])}" for start, own in zip(starts, outputs))

    inputs = [*(f"input {n}: number" for n in NUMBERS), *(f"input {n}: text" for n in TEXTS)]
    return f"""rulekit 3 {" ".join(inputs)}
        output decision: {{{json.dumps(OUTPUTS["decision"])[1:-1]}}}
        rules {{ {block("decision")} }}
        rules product: text {{ {block("product")} }}
        rules limit: number {{ {block("limit")} }}"""


def zen_graph(rules: list[dict], outputs: list[dict]) -> dict[str, object]:
    def cell(value: object) -> str:
        if isinstance(value, tuple):
            return f"[{value[0]}..{value[1]})"
        return "" if value is None else json.dumps(value)

    columns = [{"id": name, "name": name, "field": name} for name in (*NUMBERS, *TEXTS, *OUTPUTS)]
    rows = [
        {"_id": str(n), **{c["id"]: cell((rule | given).get(c["id"])) for c in columns}}
        for n, (rule, given) in enumerate(zip(rules, outputs))
    ]
    table = {"hitPolicy": "first", "inputs": columns[:-3], "outputs": columns[-3:], "rules": rows}
    return {
        "nodes": [
            {"id": "in", "name": "in", "type": "inputNode"},
            {"id": "table", "name": "table", "type": "decisionTableNode", "content": table},
            {"id": "out", "name": "out", "type": "outputNode"},
        ],
        "edges": [
            {"id": "1", "sourceId": "in", "targetId": "table"},
            {"id": "2", "sourceId": "table", "targetId": "out"},
        ],
    }


def compare(n_rules: int) -> None:
    random = Random(n_rules)
    rules = [*(random_rule(random, n_rules) for _ in range(n_rules - 1)), {}]
    outputs = [{name: random.choice(values) for name, values in OUTPUTS.items()} for _ in rules]
    rows = [
        {name: round(random.uniform(0, 100), 1) for name in NUMBERS}
        | {name: random.choice(values) for name, values in TEXTS.items()}
        for _ in range(ROWS)
    ]
    model, frame = rulekit.parse(rule_file(rules, outputs)), pl.DataFrame(rows)
    graph = zen_graph(rules, outputs)
    engine = zen.ZenEngine({"loader": {"type": "static", "content": {"table": graph}}})
    decisions = engine.get_decision("table"), zen.ZenEngine().create_decision(json.dumps(graph))
    requests, few = [{"key": "table", "context": row} for row in rows], rows[:SINGLE_ROWS]

    expected = [reply["data"]["result"] for reply in engine.evaluate_batch(requests)]
    assert list(map(model.values_one, rows)) == expected == model.values(frame).to_dicts()
    for decision in decisions:
        assert [decision.evaluate(row)["result"] for row in few] == expected[:SINGLE_ROWS]

    def a_row(score) -> float:
        return best_time(lambda: list(map(score, few)), repeats=15, budget=1) / len(few)

    # The peer is timed in whichever of its ways is quickest.
    theirs = min(a_row(decision.evaluate) for decision in decisions)
    race(f"{n_rules} rules, one row", a_row(model.values_one), "zen-engine", theirs)
    theirs = min(theirs * ROWS, best_time(lambda: engine.evaluate_batch(requests)))
    ours = best_time(lambda: model.values(frame), repeats=15)
    race(f"{n_rules} rules, {ROWS:,} rows", ours, "zen-engine", theirs)


def main() -> None:
    start_race()
    for n_rules in (20, 200):
        compare(n_rules)


if __name__ == "__main__":
    main()
