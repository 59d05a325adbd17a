"""The `npu` fixture must fail when it should: every operator's test rests on it."""

import numpy as np
import pytest
from command_line import parse, save
from hypothesis import given
from hypothesis import strategies as st

SQUARE = "g (float[4] x) => (float[4] y) { y = Mul(x, x) }"
WITH_DET = "g (float[3,3] x) => (float d) { t = Tanh(x)  d = Det(t) }"


def test_the_result_holds_outputs_report_and_ops(npu, tmp_path):
    result = npu.assert_matches_cpu(save(tmp_path, SQUARE), {"x": [1, 2, 3, 4]})
    np.testing.assert_allclose(result.outputs["y"], [1, 4, 9, 16], rtol=1e-3)
    assert [node["name"] for node in result.report["nodes"]] == ["y"]
    assert len(result.op_types) == 1


def test_wrong_values_fail(npu):
    with pytest.raises(AssertionError, match="output 'y'"):
        npu.assert_matches_cpu(parse(SQUARE), {"x": [1, 2, 3, 5000]}, options={"verify": "off"})


def test_a_right_answer_from_the_cpu_fails(npu):
    feed = {"x": np.float32([1, 2, 3, 5000])}
    with pytest.raises(Exception, match="outgrow FP16"):
        npu.assert_matches_cpu(parse(SQUARE), feed)
    with pytest.raises(AssertionError, match=r"own answer did not stand.*outgrow FP16"):
        npu.session(parse(SQUARE)).run(None, feed)
    with pytest.raises(AssertionError, match=r"own answer did not stand.*non_finite_input"):
        npu.session(parse(SQUARE)).run(None, {"x": np.float32([1, 2, 3, np.nan])})


def test_placement_must_be_exactly_as_stated(npu):
    npu.assert_matches_cpu(parse(WITH_DET), on_cpu=["d"], atol=0.01)
    with pytest.raises(AssertionError, match=r"expected \['d', 't'\] on the CPU"):
        npu.assert_matches_cpu(parse(WITH_DET), on_cpu=["d", "t"])
    with pytest.raises(Exception, match="Det"):
        npu.assert_matches_cpu(parse(WITH_DET))


def test_a_model_that_is_folded_away_proves_nothing(npu):
    npu.assert_matches_cpu(parse(SQUARE))
    with pytest.raises(AssertionError, match=r"no report|folded"):
        npu.assert_matches_cpu(parse("g () => (float[1] y) <float[1] c = {1}> { y = Neg(c) }"))


def test_a_misnamed_input_fails(npu):
    with pytest.raises(AssertionError, match=r"the model takes \['x'\]"):
        npu.assert_matches_cpu(parse(SQUARE), {"z": [1, 2, 3, 4]})


def test_refusal_needs_a_refusal(npu):
    assert "Det" in npu.refusal(parse(WITH_DET))
    with pytest.raises(AssertionError, match="the session was created"):
        npu.refusal(parse(SQUARE))


@given(length=st.integers(1, 9))
def test_one_fixture_serves_many_examples(npu, length):
    result = npu.assert_matches_cpu(parse(f"g (float[{length}] x) => (float[{length}] y) {{ y = Neg(x) }}"))
    assert result.report["partitions"][0]["inputs"][0]["shape"] == [length]
