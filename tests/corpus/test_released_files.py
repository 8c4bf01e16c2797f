"""A file saved by a release keeps its answers and its fingerprint, and its exports still verify."""

import datetime
import importlib.util
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit.export.fingerprint import fingerprint
from rulekit.language.claims import Baseline, Cutoff, Scale, Scorecard
from tests.support.engines import ENGINES, engine_url
from tests.support.needs import require

FILES = sorted(Path(__file__).parent.glob("*/*.rules"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda p: f"{p.parent.name}-{p.stem}")
TOOLS = {"mjs": "node", "java": "javac", "c": "cc", "pmml": "javac"}


def saved_exports():
    """Each export as its rule file and its suffix, such as `duckdb.sql`."""
    for archive in sorted(Path(__file__).parent.glob("*/exports.zip")):
        with zipfile.ZipFile(archive) as exports:
            names = exports.namelist()
        for stem, suffix in (name.split(".", 1) for name in names):
            if suffix not in ("rules", "dbt.sql"):  # only dbt can run a dbt model
                path = archive.with_name(f"{stem}.rules")
                yield pytest.param(path, suffix, id=f"{archive.parent.name}-{stem}-{suffix}")


def exported(path, suffix):
    with zipfile.ZipFile(path.with_name("exports.zip")) as exports:
        return exports.read(f"{path.stem}.{suffix}").decode()


def test_the_corpus_is_whole():
    assert len(FILES) == 40 + 19
    assert len(list(saved_exports())) == 120 + 79


@each_file
def test_a_released_file_keeps_its_meaning(path):
    model = rulekit.load(path)
    saved = json.loads(path.with_name("answers.json").read_text())[path.stem]
    rows = pd.DataFrame(saved["rows"], columns=[i.name for i in model.program.inputs], dtype=object)
    for item in model.program.inputs:
        if item.kind == "date":
            rows[item.name] = [day and datetime.date.fromisoformat(day) for day in rows[item.name]]
    assert fingerprint(model.program) == saved["fingerprint"]
    again = rulekit.parse(model.to_text())
    assert (again.program, again.program.about) == (model.program, model.program.about)
    assert fingerprint(again.program) == saved["fingerprint"]
    if "rulekit 3" not in model.to_text():
        assert model.to_text() == exported(path, "rules")
    assert rulekit.parse(exported(path, "rules")).to_text() == model.to_text()
    assert model.predict(rows).tolist() == saved["predictions"]
    assert model.explain(rows).tolist() == saved["rules"]
    if model.classes:
        probabilities = np.array(saved["probabilities"], float)
        np.testing.assert_allclose(model.predict_proba(rows), probabilities, rtol=1e-12)


def test_an_old_policy_and_card_load_as_typed_ones():
    path = Path(__file__).parent / "0.2.0" / "learned-card-policy.rules"
    program = rulekit.load(path).program
    assert [rule.is_policy for rule in program.result.rules] == [True, True, True, False, False]
    assert program.scorecard == Scorecard("points", Scale(600, 50, 20), Baseline.BEST)
    assert program.cutoff == Cutoff(0.58, 0.2)
    assert program.provenance.learner == "scorecard" and program.profile.inputs
    assert not program.facts


@pytest.mark.parametrize(("path", "suffix"), list(saved_exports()))
def test_a_released_export_still_verifies(path, suffix, tmp_path):
    if suffix in TOOLS:
        require(shutil.which(TOOLS[suffix]), f"{TOOLS[suffix]} is not installed")
    if suffix == "pmml":
        require(importlib.util.find_spec("jpmml_evaluator"), "jpmml-evaluator is not installed")
    on = [engine_url(part) for part in suffix.split(".") if part in ENGINES]
    scorer = tmp_path / f"Scorer.{suffix}"
    scorer.write_text(exported(path, suffix))
    result = rulekit.load(path).verify(scorer=scorer, on=on, rows=200)
    assert result.passed, str(result)
    if suffix.startswith("reasons"):
        assert "but for its reasons" in result.verdict and "export it again" in str(result)


def test_only_an_earlier_releases_reasons_are_excused(tmp_path):
    path = Path(__file__).parent / "0.2.0" / "learned-list-policy.rules"
    model, scorer = rulekit.load(path), tmp_path / "scorer.sql"
    old, new = exported(path, "reasons.duckdb.sql"), model.export("sql", reasons=2)
    for text, (was, now) in (old, ("'bad'", "'good'")), (new, ("THEN 'Income'", "THEN 'Age'")):
        assert was in text
        scorer.write_text(text.replace(was, now))
        assert not model.verify(scorer=scorer, rows=200).passed
    scorer.write_text(new)
    assert model.verify(scorer=scorer, rows=200).verdict.startswith("Verified: ")
