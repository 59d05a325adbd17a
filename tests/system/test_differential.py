import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from bench.differential.building import Builder, cpu_session
from bench.differential.cases import case_for
from bench.differential.isolation import results_of
from bench.differential.layers.windows import same_size
from bench.differential.quantising import Quantiser
from bench.differential.trial import judge

_SEEDS = range(30, 110)
# 52 and 89 need floats, on a chip that has none, and 85 casts an input to an integer, for which it needs float32.
# Every other seed must be right with all of its nodes on the NPU.
_OFF_THE_NPU = {52: "cpu", 85: "partly cpu", 89: "partly cpu"}


def test_random_graphs_give_the_cpus_results_on_the_npu():
    results = list(results_of(_SEEDS))
    assert [result.seed for result in results] == list(_SEEDS)
    assert [str(result) for result in results if result.verdict not in ("right", _OFF_THE_NPU.get(result.seed))] == []


def test_a_seed_rebuilds_its_graph_and_expects_what_the_cpu_gives():
    for seed in range(100):
        case, again = case_for(seed), case_for(seed)
        assert (case.model, case.options) == (again.model, again.options)
        results = cpu_session(case.model).run(None, again.feed)
        assert [y.fault_in(result) for y, result in zip(case.outputs, results, strict=True)] == [None] * len(results)


def _two_convolutions(**types):
    net = (Quantiser if types else Builder)(np.random.default_rng(0), 21, 10**6, 100, **types)
    x = net.input(net.draw((2, 32, 49, 49)))
    y = same_size(net, net.node("Relu", same_size(net, x, 32, 3)), 32, 3)
    assert y.can_be_judged
    model = net.model([y])
    feed = {each.name: each.array for each in net.inputs}
    return replace(case_for(0), model=model, feed=feed, outputs=[y], way="default", options={})


@pytest.mark.parametrize("types", [{}, {"activation_type": np.uint8, "weight_type": np.int8}], ids=["float", "qdq"])
@pytest.mark.parametrize("place", [np.s_[:, 7], np.s_[1, 3, 48], np.s_[..., 0], np.s_[0, :, 0, 0]], ids=str)
def test_one_wrong_channel_row_border_or_pixel_is_noticed(types, place):
    (y,) = _two_convolutions(**types).outputs
    spoilt = y.array.copy()
    spoilt[place] = 0
    assert y.fault_in(y.shadows[0]) is None
    assert y.fault_in(spoilt)


def test_a_float_result_may_not_be_one_percent_low_or_hold_a_nan():
    (y,) = _two_convolutions().outputs
    assert y.fault_in(y.array * 0.99)
    assert y.fault_in(np.where(y.array == y.array.max(), np.nan, y.array))


def test_verdicts_are_told_apart():
    case = _two_convolutions()
    (y,) = case.outputs
    assert judge(case) == ("right", "")
    assert judge(replace(case, outputs=[replace(y, array=-y.array, shadows=(-y.array,))]))[0] == "wrong"
    assert judge(replace(case, options={"soc_model": "35"}))[0] == "refused"
    assert judge(replace(case, options={"htp_arch": "1"}))[0] == "fails"
    assert judge(replace(case, options={"cpu_nodes": y.name}))[0] == "partly cpu"


def test_a_run_is_resumed_and_a_seed_saved(tmp_path):
    def command(*arguments):
        call = [sys.executable, "-m", "bench.differential", *map(str, arguments)]
        return subprocess.run(call, cwd=Path(__file__).parents[2], check=True, capture_output=True, text=True).stdout

    results = tmp_path / "results.jsonl"
    results.write_text(json.dumps({"seed": 0, "verdict": "cpu", "detail": ""}) + "\n")
    assert "| all | 2 | 1 | 0 | 1 |" in command("run", "--count", 2, "--results", results)
    command("save", 1, "--folder", tmp_path)
    assert onnx.load(tmp_path / "1.onnx") == case_for(1).model
    assert np.load(tmp_path / "1.npz").keys() == case_for(1).feed.keys()
