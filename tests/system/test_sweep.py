import json
import signal

import numpy as np
import onnx
import pytest
import typer
from typer.testing import CliRunner

from bench.measure import HEXGLASS, INCUMBENT, WorkerError
from bench.sweep import rows
from bench.sweep.__main__ import main
from bench.sweep.judging import failure, judge
from bench.sweep.results import Outcome, Result
from bench.sweep.tables import report

FIGURES = {"npu_nodes": 5, "cpu_nodes": 0, "partitions": 1, "cycles": 2000, "unpriced_ops": 0}
ONES = np.ones(8, np.float32)
HEADER = '<ir_version: 9, opset_import: ["": 18]> g (float[4, 8] x) => (float[4, 8] y)'
RIGHT = HEADER + "{ t = Mul(x, x) y = Add(t, x) }"
# FP16 has no digits left for x beside 4,096, whatever computes it. The check notices, and the CPU answers.
DROWNED = HEADER + "<float offset = {4096}> { t = Add(x, offset) u = Abs(t) y = Sub(u, offset) }"


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """Runs the command, after putting small models in the place of the exported ones."""
    monkeypatch.setattr(rows, "FOLDER", tmp_path)
    app = typer.Typer()
    app.command()(main)

    def run(*arguments, **models):
        for name, text in models.items():
            folder = rows.ROWS[name].folder
            folder.mkdir(parents=True, exist_ok=True)
            onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
            np.savez(folder / "inputs.npz", x=np.linspace(-1, 1, 32, dtype=np.float32).reshape(4, 8))
        result = CliRunner().invoke(app, [*arguments, "--json", str(tmp_path / "results.json")], catch_exceptions=False)
        kept = json.loads((tmp_path / "results.json").read_text()) if (tmp_path / "results.json").exists() else None
        return result, kept

    return run


def test_a_right_row_has_both_providers_figures_until_its_model_changes(sweep):
    result, kept = sweep("swin", swin=RIGHT)
    assert result.exit_code == 0
    assert kept["swin"]["rounded_sqnr_db"] > 55
    for provider in (HEXGLASS, INCUMBENT):
        outcome = kept["swin"]["outcomes"][provider]
        assert (outcome["verdict"], outcome["npu_nodes"], outcome["partitions"]) == ("right", 2, 1)
        assert outcome["cycles"] > 0
        assert 50 < outcome["sqnr_db"] < 100
    assert sweep("swin", "--show")[0].stdout == result.stdout

    result, kept = sweep("swin", "--only", HEXGLASS, swin=DROWNED)
    assert result.exit_code == 1
    assert "**rescued**" in result.stdout
    assert list(kept["swin"]["outcomes"]) == [HEXGLASS]
    assert kept["swin"]["rounded_sqnr_db"] < 5


def test_a_timeout_fails_the_sweep_and_keeps_the_other_providers_outcome(sweep):
    sweep("swin", "--only", INCUMBENT, "--timeout", "0", swin=RIGHT)
    result, kept = sweep("swin", "--only", HEXGLASS, "--timeout", "0")
    assert result.exit_code == 1
    assert [outcome["verdict"] for outcome in kept["swin"]["outcomes"].values()] == ["timed out"] * 2


@pytest.mark.parametrize("arguments", [["no-such-row"], ["swin"], ["swin", "--show"]])
def test_a_row_that_is_unknown_not_exported_or_not_measured_is_a_usage_error(sweep, arguments):
    result, kept = sweep(*arguments)
    assert (result.exit_code, kept) == (2, None)


@pytest.mark.parametrize(
    ("second", "npu_nodes", "verdict", "sqnr_db"),
    [
        (ONES * 1.01, 5, "right", 40),
        (ONES * 1.1, 5, "wrong", 20),
        (ONES * np.nan, 5, "wrong", None),
        (ONES[:4], 5, "wrong", None),
        (ONES, 0, "all on the CPU", 60),
    ],
)
def test_the_worst_output_decides_and_the_cpu_earns_no_pass(second, npu_nodes, verdict, sqnr_db):
    outcome = judge({"a": ONES * 1.001, "b": second}, {"a": ONES, "b": ONES}, FIGURES | {"npu_nodes": npu_nodes})
    assert (outcome.verdict, outcome.sqnr_db) == (verdict, pytest.approx(sqnr_db, abs=0.01))


def test_a_crash_is_told_from_an_error():
    assert failure(WorkerError(HEXGLASS, -signal.SIGSEGV, "")) == Outcome("crashed", "SIGSEGV")
    assert failure(WorkerError(HEXGLASS, 1, "Traceback\nFail: no memory\n")) == Outcome("failed", "Fail: no memory")


def test_speed_counts_only_rows_that_both_get_right_on_the_npu():
    def row(verdict="right", theirs="right", **ours):
        incumbent = Outcome(theirs, sqnr_db=40, **FIGURES)
        return Result("", {HEXGLASS: Outcome(verdict, sqnr_db=40, **FIGURES | ours), INCUMBENT: incumbent})

    crashed = row()
    crashed.outcomes[HEXGLASS] = Outcome("crashed", "SIGSEGV")
    text = report(
        {
            "priced": row(cycles=4000),
            "unpriced": row(cycles=250, unpriced_ops=3),
            "wrong": row("wrong", cycles=1),
            "theirs wrong": row(theirs="wrong", cycles=1),
            "rescued": row(cycles=1, cpu_nodes=2, cpu_causes={"Conv (compile_failed)": 2}),
            "crashed": crashed,
        }
    )
    assert "| Hexglass | 6 | 4 | 3 | 1 | 0 | 1 |" in text
    assert "| Both right, and whole on the NPU | 2 | 0.50 | 1.06 | 2.00, `priced` | 3 and 0 |" in text
    assert "| Of these, with every op priced | 1 | 2.00 | 2.00 | 2.00, `priced` | 0 and 0 |" in text
    assert text.count("**wrong**") == 2
    assert "| `crashed` | n/a | **crashed** |  |  |  | 5 / 0 | 1 | 40.0 | 2 |" in text
    assert "`rescued`: Hexglass leaves to the CPU 2 Conv (compile_failed)." in text
    assert "`crashed`: Hexglass, crashed: `SIGSEGV`" in text
