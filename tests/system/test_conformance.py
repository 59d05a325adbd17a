"""A seeded sample of ONNX's node tests. None may do worse than bench/conformance/record.json says."""

import random
import subprocess

import pytest
from builds import ROOT

from bench.conformance.cases import FORMS, all_cases
from bench.conformance.record import read_record
from bench.conformance.running import Outcome, run_cases

SAMPLE_SIZE = 100
# Each commit draws other cases, and draws the same ones every time.
COMMIT = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, text=True).stdout


@pytest.mark.parametrize("form", FORMS)
def test_no_case_has_got_worse(form):
    cases, record = random.Random(f"{form} {COMMIT}").sample(all_cases(), SAMPLE_SIZE), read_record()[form]
    results = run_cases("hexglass", "60", ((case, form) for case in cases))
    worse = {
        case.name: result
        for case, result in zip(cases, results, strict=True)
        if result.outcome.is_worse_than(record.get(case.name, Outcome.RIGHT))
    }
    assert not worse
