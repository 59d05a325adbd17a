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


@pytest.mark.parametrize(
    "dtype", ["bool", "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", ">f4", "O"]
)
def test_every_type_and_layout_reaches_the_plugin(dtype):
    expected = np.array([[1, 0, 1], [0, 0, 1]]).astype(dtype)
    assert compare("y", np.asfortranarray(expected), expected, 25).exact
    assert compare("y", expected[0, 0, ...], expected[1, 2, ...], 25).exact
    assert compare("y", expected[:0], expected[:0], 25).exact
    assert not compare("y", expected[::-1], expected, 25).agrees


def test_infinite_figures_and_thresholds_survive_the_call():
    assert compare("y", SIGNAL, SIGNAL, math.inf).sqnr_db == math.inf
    lenient = compare("y", SIGNAL, SIGNAL * 0, -math.inf)
    assert (lenient.agrees, lenient.sqnr_db, lenient.cosine) == (True, -math.inf, None)


def test_text_must_be_equal():
    words = np.array(["a", "b"], object)
    assert compare("y", words, np.array(["a", "c"], object), 25).fault == "1 of 2 values differ"
    assert compare("y", words[:1], words, 25).fault == "came back as object[1]"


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
