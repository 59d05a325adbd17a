"""Logarithms of powers of e, which FP16 holds although it does not hold the powers."""

import re

import numpy as np
import pytest
from graphs import integers, model, normal

CONSTANTS = {name: np.float32(number) for name, number in {"one": 1, "two": 2, "tiny": 1e-12, "zero": 0}.items()}
CONSTANTS |= {"last": [-1], "second": [1], "flat": [6, 40], "deep": [1, 2, 3, 5, 8], "begin": [3], "end": [20]}
CONSTANTS |= {"picks": integers(2, 3, 1, low=0, high=40), "keep": normal(40) > 0}


def spelled(body, outputs="y", opset=18, element="float"):
    used = {name: CONSTANTS[name] for name in re.findall(r"\w+", body) if name in CONSTANTS}
    return model(f"g ({element}[2,3,40] x) => ({outputs}) {{ {body} }}", opset=opset, **used)


WIDE = {"x": normal(2, 3, 40, scale=8)}


@pytest.mark.parametrize(
    "argument",
    [
        "p = Softmax(x)",
        "p = Softmax<axis=1>(x)",
        "h = Div(x, two)  p = Softmax<axis=0>(h)",
        "s = Softmax(x)  p = Add(s, tiny)",
        "s = Softmax(x)  p = Clip(s, tiny, one)",
        "s = Softmax(x)  p = Max(tiny, s)",
        "s = Softmax(x)  p = Where(keep, s, tiny)",
        "s = Softmax(x)  t = Transpose<perm=[2,0,1]>(s)  p = Flatten(t)",
        "r = Reshape(x, deep)  p = Softmax<axis=3>(r)",
        "s = Softmax(x)  p = Slice(s, begin, end, last)",
        "s = Softmax(x)  p = GatherElements<axis=2>(s, picks)",
        "s = Softmax(x)  p = ReduceMean(s, second)",
        "s = Softmax(x)  p = ReduceSum(s, second)",
        "l = LogSoftmax(x)  p = Exp(l)",
        "e = Exp(x)  s = ReduceSum(e, last)  p = Div(e, s)",
        "r = Reshape(x, deep)  e = Exp(r)  s = ReduceSum(e, last)  p = Div(e, s)",
        "m = ReduceMax(x, last)  d = Sub(x, m)  e = Exp(d)  s = ReduceSum(e, last)  i = Reciprocal(s)  p = Mul(e, i)",
        "e = Exp(x)  p = ReduceMean(e, last)",
        "e = Exp(x)  p = Add(e, one)",
        "e = Exp(x)  p = Add(one, e)",
        "e = Exp(x)  r = Reshape(e, flat)  p = Sum(two, r)",
        "e = Exp(x)  n = Neg(x)  f = Exp(n)  p = Add(e, f)",
        "n = Neg(x)  e = Exp(n)  s = Add(e, one)  p = Div(one, s)",
    ],
)
def test_the_logarithm_of(npu, argument):
    npu.assert_matches_cpu(spelled(f"{argument}  y = Log(p)"), WIDE, rtol=0.004, atol=0.01)


@pytest.mark.parametrize("argument", ["p = Sigmoid(x)", "n = Neg(x)  s = Sigmoid(n)  p = Sub(one, s)"])
def test_the_logarithm_of_a_sigmoid(npu, argument):
    # Below this, the CPU's own Sigmoid has few digits left.
    npu.assert_matches_cpu(spelled(f"{argument}  y = Log(p)"), {"x": np.linspace(-12, 12, 240).reshape(2, 3, 40)})


@pytest.mark.parametrize("axis", ["", "<axis=2>"])
def test_an_early_softmax_joins_its_last_axes(npu, axis):
    npu.assert_matches_cpu(spelled(f"p = Softmax{axis}(x)  y = Log(p)", opset=11), WIDE)


def test_through_casts(npu):
    body = "f = Cast<to=1>(x)  e = Exp(f)  s = Add(e, one)  l = Log(s)  y = Cast<to=10>(l)"
    npu.assert_matches_cpu(spelled(body, element="float16"), WIDE)


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("p = Softmax(x)  y = Log(p)", "y, p"),
        ("p = Softmax(x)  l = Log(p)  t = Mul(p, l)  z = ReduceSum(t, last)  y = Neg(l)", "y, z"),
        ("e = Exp(x)  s = Add(e, one)  y = Log(s)  z = Min(e, two)", "y, z"),
    ],
)
def test_the_powers_may_have_other_readers(npu, body, outputs):
    npu.assert_matches_cpu(spelled(body, outputs), WIDE, atol=0.004)


@pytest.mark.parametrize("soc_model", [60, 87])
def test_masked_scores(npu, soc_model):
    x = np.where(CONSTANTS["keep"], WIDE["x"], np.finfo("f").min)
    graph = spelled("s = Softmax(x)  p = Add(s, tiny)  y = Log(p)")
    npu.assert_matches_cpu(graph, {"x": x}, options={"soc_model": soc_model})


@pytest.mark.parametrize("body", ["y = Softplus(x)", "e = Exp(x)  s = Add(e, one)  y = Log(s)"])
def test_a_small_softplus_keeps_its_digits(npu, body):
    npu.assert_matches_cpu(spelled(body), {"x": np.linspace(-9, -5, 240).reshape(2, 3, 40)}, atol=0)


@pytest.mark.parametrize("argument", ["e = Exp(x)  p = Sub(e, one)", "e = Exp(x)  p = Add(e, x)"])
def test_other_arguments_are_computed_as_they_stand(npu, argument):
    npu.assert_matches_cpu(spelled(f"{argument}  y = Log(p)"), {"x": np.linspace(1, 5, 240).reshape(2, 3, 40)})
