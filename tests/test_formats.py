"""Stored runs open in every later release. Never remake a fixture: add one for a new format."""

import json
import shutil
from pathlib import Path

import pytest

import harness
from tests import tiny

FIXTURE = Path(__file__).parent / "fixtures/format-1"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(FIXTURE / "run", tmp_path / "run")


def test_format_1_scores_writes_and_resumes(run, tmp_path):
    expected = json.loads((FIXTURE / "expected.json").read_text())
    assert tiny.held_out_bits(run) == pytest.approx(expected["bits_per_byte"], abs=1e-4)
    written = harness.load(run).generate({"name": "Ada soup", "stars": 5}, strategy="greedy")
    assert written[0].text == expected["text"]

    places = {"data": {"shards": run / "shards"}, "run": {"dir": run}}
    resumed = harness.train(FIXTURE / "recipe.yaml", train={"steps": 45}, **places)
    assert resumed.step == 45
    assert tiny.held_out_bits(run) == pytest.approx(expected["resumed"], abs=1e-2)


def test_a_newer_format_is_refused(run):
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | {"format": 2}))
    with pytest.raises(harness.UserError, match="Upgrade"):
        harness.load(run)
