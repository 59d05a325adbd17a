"""The cases that Hexglass last did not get right, so that a test can tell when one gets worse."""

import json
from collections.abc import Mapping
from pathlib import Path

from bench.conformance.running import Outcome
from hexglass.base.files import write_atomically

_PATH = Path(__file__).with_name("record.json")

Outcomes = Mapping[str, Mapping[str, Outcome]]
"""By form, then by case."""


def read_record() -> Outcomes:
    return {
        form: {name: Outcome(outcome) for name, outcome in cases.items()}
        for form, cases in json.loads(_PATH.read_bytes()).items()
    }


def write_record(outcomes: Outcomes) -> None:
    short = {
        form: {name: outcome for name, outcome in cases.items() if outcome != Outcome.RIGHT}
        for form, cases in outcomes.items()
    }
    write_atomically(_PATH, (json.dumps(short, indent=0) + "\n").encode())
