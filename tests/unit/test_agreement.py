import math

import numpy as np
import pytest
from command_line import parse

from hexglass.model.loading import Model
from hexglass.running.agreement import compare, compare_outputs, default_min_sqnr

SIGNAL = np.array([3, 4], np.float32)


def test_sqnr_cosine_and_largest_error():
    result = compare("y", np.array([3.5, 4], np.float32), SIGNAL, min_sqnr=25)
    assert result.sqnr_db == pytest.approx(20)
    assert result.cosine == pytest.approx(26.5 / (5 * math.hypot(3.5, 4)))
    assert result.max_abs_error == 0.5
    assert result.fault == "SQNR is below 25 dB"


@pytest.mark.parametrize(("min_sqnr", "agrees"), [(19.9, True), (20.1, False)])
def test_the_threshold_decides(min_sqnr, agrees):
    assert compare("y", SIGNAL * np.float32(1.1), SIGNAL, min_sqnr).agrees is agrees


def test_float16_does_not_overflow_in_the_sums():
    expected = np.full(1000, 60000, np.float16)
    assert compare("y", expected - np.float16(64), expected, 25).sqnr_db == pytest.approx(59.4, abs=0.1)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_only_a_new_nan_or_infinity_disagrees(value):
    spoilt = np.array([3, value], np.float32)
    assert compare("y", spoilt, SIGNAL, 25).fault == "1 of 2 values are newly NaN or infinite"
    shared = compare("y", spoilt, spoilt, 25)
    assert (shared.agrees, shared.exact, shared.not_compared) == (True, True, 1)


def test_zeros_agree_only_with_zeros():
    zeros = np.zeros(2, np.float32)
    assert compare("y", zeros, zeros, 25).exact
    assert compare("y", SIGNAL, zeros, 25).sqnr_db == -math.inf
    assert not compare("y", zeros, SIGNAL, 25).agrees


def test_empty_outputs_agree():
    assert compare("y", SIGNAL[:0], SIGNAL[:0], 25).agrees


def test_integers_must_be_exact():
    expected = np.array([2**60, 5])
    assert compare("y", expected.copy(), expected, 25).exact
    assert compare("y", expected + np.array([1, 0]), expected, 25).fault == "1 of 2 values differ"


def test_another_shape_or_type_disagrees():
    assert compare("y", SIGNAL[None], SIGNAL, 25).fault == "came back as float32[1,2]"
    assert compare("y", SIGNAL.astype(np.float16), SIGNAL, 25).fault == "came back as float16[2]"


def test_sequences_and_maps_are_judged_by_their_values():
    assert compare("y", [SIGNAL, SIGNAL[:1]], [SIGNAL, SIGNAL[:1]], 25).exact
    assert compare("y", [{0: 3.5, 1: 4.0}], [{0: 3.0, 1: 4.0}], 25).sqnr_db == pytest.approx(20)


def test_the_worst_sample_counts():
    actual = [{"y": SIGNAL * np.float32(scale)} for scale in (1, 1.1, 1.01)]
    (result,) = compare_outputs(actual, [{"y": SIGNAL}] * 3, 25)
    assert result.sqnr_db == pytest.approx(20, abs=0.01)


def test_a_quantised_model_has_the_lower_threshold():
    quantised = "g (uint8[2] q, float s) => (float[2] y) { y = DequantizeLinear(q, s) }"
    assert default_min_sqnr(Model(parse(quantised))) == 10
    assert default_min_sqnr(Model(parse("g (float[2] x) => (float[2] y) { y = Relu(x) }"))) == 25
