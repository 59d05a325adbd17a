"""Random inputs are valid ones. The inputs' names give no hint: only their use does."""

import numpy as np
import onnx
import pytest
from command_line import parse

from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.model.workload import prepare_workload
from hexglass.running.cpu import CpuSession


def draw(graph):
    """The random sample, once the CPU has run it to finite results."""
    workload = prepare_workload(Model(parse(graph) if isinstance(graph, str) else graph), {})
    (sample,) = workload.samples
    assert all(np.isfinite(output).all() for output in CpuSession(workload.model).run(sample).values())
    return sample


def test_floats_have_both_signs_and_repeat():
    graph = "g (float[200] a, float16 b) => (float[200] y, float16 z) { y = Neg(a)  z = Neg(b) }"
    first, second = draw(graph), draw(graph)
    assert first["a"].min() < -1 < 1 < first["a"].max()
    assert (first["b"].dtype, first["b"].shape) == (np.float16, ())
    np.testing.assert_array_equal(first["a"], second["a"])


@pytest.mark.parametrize(
    ("body", "values"),
    [
        ("y = Gather(table, a)", range(5)),
        ("y = Gather<axis=-1>(table, a)", range(3)),
        ("t = Transpose(table)  y = Gather(t, a)", range(3)),
        ("f = Flatten(a)  i = Cast<to=6>(f)  y = Gather(table, i)", range(5)),
        ("two = Constant<value_int=2>()  i = Add(a, two)  y = Gather(table, i)", range(3)),
        ("one = Constant<value_int=1>()  i = Sub(a, one)  y = Gather(table, i)", range(1, 6)),
        ("r = Gather(table, a)  y = Gather<axis=1>(r, a)", range(2)),
        ("y = GatherND(table, a)", range(3)),
        ("zero = Constant<value_int=0>()  padding = Equal(a, zero)  y = Gather(table, a)", range(5)),
    ],
)
def test_indices_cover_the_smallest_table_that_they_index(body, values):
    sample = draw(f"g (float[5,3] table, int64[100,2] a) => (float[] y) {{ {body} }}")
    assert set(sample["a"].flat) == set(values)


def test_indices_are_found_in_subgraphs_and_functions():
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18, "local": 1]>
        g (bool c, float[4] table, int64[99] a, int64[99] b) => (float[99] y, float[99] z) {
            y = If(c) <then_branch = t () => (float[99] p) { p = Gather(table, a) },
                       else_branch = e () => (float[99] q) { q = Gather(table, a) }>
            z = local.Embed(table, b)
        }
        <domain: "local", opset_import: ["": 18]> Embed (rows, ids) => (out) { out = Gather(rows, ids) }""")
    sample = draw(model)
    assert set(sample["a"]) == set(sample["b"]) == set(range(4))


@pytest.mark.parametrize(
    ("dtype", "body"),
    [
        ("int64", "f = Cast<to=1>(a)  y = Sub(one, f)"),
        ("int32", "b = Cast<to=9>(a)  y = Where(b, one, large)"),
        ("int64", "zero = Constant<value_int=0>()  b = Equal(a, zero)  y = Where(b, large, one)"),
        ("float", "inverse = Sub(one, a)  y = Mul(inverse, large)"),
    ],
)
def test_masks_are_ones_and_then_zeros(dtype, body):
    mask = draw(f"g ({dtype}[20,8] a) => (float[20,8] y) <float one = {{1}}, float large = {{-1e4}}> {{ {body} }}")["a"]
    assert set(mask.flat) == {0, 1}
    assert mask[:, :4].all()
    assert (np.diff(mask) <= 0).all()


def test_a_float_gate_is_no_mask():
    gate = draw("g (float[50] a) => (float[50] y) <float one = {1}> { y = Sub(one, a) }")["a"]
    assert len(set(gate)) == 50


def test_no_row_of_booleans_is_all_false():
    flags = draw("g (bool[99,2] a) => (bool[99,2] y) { y = Not(a) }")["a"]
    assert flags.any(axis=1).all()
    assert not flags.all()


@pytest.mark.parametrize("dtype", ["int64", "int8", "uint8", "float"])
def test_divisors_are_far_from_zero(dtype):
    assert draw(f"g ({dtype}[999] a, {dtype}[999] b) => ({dtype}[999] y) {{ y = Div(a, b) }}")["b"].min() >= 0.5


@pytest.mark.parametrize("call", ["Log(a)", "Sqrt(a)", "Asin(a)", "Atanh(a)", "Acosh(a)", "Pow(a, a)"])
def test_values_lie_in_the_domain_of_their_function(call):
    assert draw(f"g (float[500] a) => (float[500] y) {{ y = {call} }}")["a"].std() > 0.1


def test_a_squared_value_may_be_negative():
    assert draw("g (float[50] a) => (float[50] y) <float two = {2}> { y = Pow(a, two) }")["a"].min() < 0


def test_pixels_fill_their_type():
    assert np.ptp(draw("g (uint8[5000] a) => (float[5000] y) { y = Cast<to=1>(a) }")["a"]) == 255


def test_a_shape_is_not_invented():
    with pytest.raises(HexglassError, match=r"'b' int64\[2\]: it sets the shape or axes of a Reshape; .* --inputs"):
        draw("g (float[6] a, int64[2] b) => (float[2,3] y) { y = Reshape(a, b) }")
