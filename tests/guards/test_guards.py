"""Walks the table of guards."""

import re

import pytest
from builds import ROOT
from graphs import model, normal

from hexglass.tools.examining.guard_trials import CASES, known_faults, try_guard
from hexglass.tools.examining.worker import Worker


def test_each_row_has_a_model_and_is_asked_for_somewhere():
    asked = {guard for file in ROOT.glob("src/**/*.cc") for guard in re.findall(r'guard\("(\w+)"\)', file.read_text())}
    assert known_faults().keys() == CASES.keys() == asked


@pytest.mark.parametrize(("guard", "chips"), known_faults().items(), ids=list(known_faults()))
def test_a_model_is_right_with_its_guard_and_wrong_without(guard, chips):
    options = {"htp_arch": 73 if 73 in chips else chips[-1]}
    with Worker() as worker:
        guarded, bare = (try_guard(worker, guard, options, is_on=is_on) for is_on in (True, False))
    assert guarded.verdict == "right", guarded.detail
    assert guard in guarded.fired
    assert bare.verdict != "right", "this release of the compiler seems to have mended the fault"


def test_a_misspelt_guard_is_an_error(npu):
    error = npu.refusal(CASES["narrow_pool"]().model, disable_guards="narow_pool")
    assert re.search("there is no guard 'narow_pool'.*'narrow_pool'", error)


def test_a_guard_that_the_backend_refuses_sends_its_node_to_the_cpu(npu, shim):
    no_shields = shim(spoil_op="ElementWiseMultiply")
    graph = CASES["slice_of_pool"]().model
    report = npu.assert_matches_cpu(graph, on_cpu=["y"], options=no_shields, atol=0.005).report
    [reason] = [node["reason"] for node in report["nodes"] if node["name"] == "y"]
    assert "the guard slice_of_pool cannot be applied" in reason
    assert "slice_of_pool" in npu.refusal(graph, **no_shields)


def test_a_guard_looks_through_the_casts_of_fp16_weights(npu):
    graph = "g (float[1,128,20] x) => (float[] y) { c = Conv<pads=[1,1]>(x, w)  y = Transpose<perm=[2,0,1]>(c) }"
    [partition] = npu.assert_matches_cpu(model(graph, w=normal(128, 128, 3, scale=0.05))).report["partitions"]
    assert "half_weights" in partition["rewrites"]
    assert partition["guards"] == ["turned_convolution"]
