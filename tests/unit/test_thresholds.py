"""Only a model that rounds its activations gets the lower threshold of agreement."""

import numpy as np
import onnx
import pytest
from graphs import model

from hexglass.model.loading import Model
from hexglass.running.agreement import default_min_sqnr

FUNCTION = """<domain: "local", opset_import: ["": 18]>
    Layer (a, b, s) => (r) { d = DequantizeLinear(b, s)  r = MatMul(a, d) }"""


def branches(step):
    return f"y = If(c) <then_branch = a () => (p) {{ {step} }}, else_branch = b () => (q) {{ q = Neg(x) }}>"


@pytest.mark.parametrize(
    ("nodes", "decibels"),
    [
        ("y = com.microsoft.MatMulNBits(x, w, s)", 25),
        ("y = com.microsoft.GatherBlockQuantized(w, i, s)", 25),
        ("d = DequantizeLinear(w, s)  y = MatMul(x, d)", 25),
        ("k = Constant<value = int8[1] {3}>()  t = Transpose(k)  d = DequantizeLinear(t, s)  y = Mul(x, d)", 25),
        ("q = QuantizeLinear(s, s)  d = DequantizeLinear(q, s)  y = Mul(x, d)", 25),
        ("rows = Gather(w, i)  y = DequantizeLinear(rows, s)", 25),
        (branches("d = DequantizeLinear(w, s)  p = MatMul(x, d)"), 25),
        ("y = local.Layer(x, w, s)", 25),
        ("q = QuantizeLinear(x, s)  y = DequantizeLinear(q, s)", 10),
        ("q, t, z = DynamicQuantizeLinear(x)  y = MatMulInteger(q, w, z)", 10),
        ("y = com.microsoft.DynamicQuantizeMatMul(x, w, s)", 10),
        ("m = com.microsoft.MatMulNBits(x, w, s)  y = QuantizeLinear(m, s)", 10),
        (branches("p = QuantizeLinear(x, s)"), 10),
        ("y = local.Layer(x, i, s)", 10),
    ],
)
def test_the_default_threshold(nodes, decibels):
    proto = model(f"g (float[2,2] x, int8[2] i, bool c) => (y) {{ {nodes} }}", w=np.eye(2, dtype="i1"), s=np.float32(1))
    proto.functions.append(onnx.parser.parse_function(FUNCTION))
    assert default_min_sqnr(Model(proto)) == decibels
