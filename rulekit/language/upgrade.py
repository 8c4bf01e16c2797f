"""Declare what a file of format 1 or 2 only implies. Its answers and reasons stay the same."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulekit.language.block import Block
from rulekit.language.claims import Baseline, Cutoff, Scale, Scorecard
from rulekit.language.formats import after_added_rules, implied_total
from rulekit.language.printer import condition_text
from rulekit.language.program import Program
from rulekit.language.rules import Yields
from rulekit.language.scales import actual_scale

_CONSTANT = re.compile(r"\{.*?\}|\".*?\"|(?<![\w`])-?\d[\d.e+-]*|(?<=[<>])=")
_USUAL_ODDS = 50.0


def upgraded(program: Program) -> Program:
    facts, block = dict(program.facts), program.block
    if block and block.yields is Yields.LABEL:
        listed = facts.get("policy")
        end = block.policy_end
        if isinstance(listed, list):
            end = max(end, _after_listed_rules(program, block, list(map(str, listed))))
            del facts["policy"]
        if end := after_added_rules(block, end):
            program = replace(program, result=replace(block, policy_end=end))
    threshold, flag = facts.get("threshold"), facts.get("flag")
    has_cutoff = program.output.n_classes == 2 and not program.cutoff
    if has_cutoff and isinstance(threshold, int | float) and 0 <= threshold < math.inf:
        del facts["threshold"]
        cutoff = Cutoff(float(threshold))
        if isinstance(flag, int | float) and 0 <= flag <= 1:
            cutoff = replace(cutoff, flag=float(flag))
            del facts["flag"]
        program = replace(program, cutoff=cutoff)
    if not program.scorecard and (total := implied_total(program)):
        card = Scorecard(total, _stated_scale(program, total), Baseline.BEST)
        program = replace(program, scorecard=card)
    return replace(program, facts=facts)


def _after_listed_rules(program: Program, block: Block, listed: Sequence[str]) -> int:
    """`about` listed the policy by name or by condition. An edit may have moved a cut since."""
    tops = np.flatnonzero(block.depth == 0).tolist()
    texts = [condition_text(program, block.rules[r].tests) for r in tops[:-1]]
    names = [block.rule_names.get(r) for r in tops[:-1]]
    found = (n for n, own in enumerate(zip(names, texts), 1) if not set(own).isdisjoint(listed))
    end = max(found, default=0)
    lost = {_CONSTANT.sub("", entry) for entry in listed if entry not in (*names, *texts)}
    while end < min(len(listed), len(texts)) and _CONSTANT.sub("", texts[end]) in lost:
        end += 1
    return int(tops[end])


def _stated_scale(program: Program, total: str) -> Scale | None:
    """The scale at the odds that the learner was given, if the points are round there."""
    scale = actual_scale(program, total)
    odds = (program.provenance.settings or {}).get("base_odds", _USUAL_ODDS)
    if scale is None or not isinstance(odds, int | float) or not 0 < odds < math.inf:
        return scale
    points = round(scale.offset + scale.pdo * math.log2(odds), 3)
    return Scale(points, float(odds), scale.pdo) if points.is_integer() else scale
