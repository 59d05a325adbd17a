"""Small models in ONNX's text format."""

import numpy as np
import onnx

from hexglass.tools.examining.graphs import integers, model, normal, one_node, with_shapes  # noqa: F401


def declared(graph, *results):
    """The model with the types and shapes of `results` declared for its outputs."""
    for output, result in zip(graph.graph.output, results, strict=True):
        element_type = onnx.helper.np_dtype_to_tensor_dtype(result.dtype)
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, element_type, result.shape))
    return graph


def check_node(npu, op_type, inputs, *, rtol=0.01, atol=0.001, options=None, **node):
    return npu.assert_matches_cpu(*one_node(op_type, inputs, **node), rtol=rtol, atol=atol, options=options)


def dense(seed=0):
    """One partition, with weights."""
    graph = "g (float[4, 16] x) => (float[4, 16] y) { [product] p = MatMul(x, w)  [bend] y = Tanh(p) }"
    return model(graph, w=normal(16, 16, scale=0.3, seed=seed)), {"x": normal(4, 16)}


def split_by_det():
    """Two partitions, around a node that no provider but the CPU has."""
    graph = """g (float[3, 2, 2] x, float[3] b) => (float[3] y, float[3, 2, 2] t) {
        t = Tanh(x)  d = Det(t)  s = Sub(d, b)  y = Mul(s, w) }"""
    return model(graph, w=normal(3, seed=1)), {"x": normal(3, 2, 2), "b": normal(3)}


# As in a speech synthesiser: the values give a length, and the sizes of the first half are needed again in the second.
STRETCH = model(
    """g (float[batch,4,n] x) => (float[batch,?] y) {
        [size] batch = Shape<end=1>(x)  [encode] h = Conv(x, first)
        [durations] d = Ceil(x)  a = Abs(d)  total = ReduceSum<keepdims=0>(a)
        [frames] t = Range(zero, total, one)
        [mean] m = ReduceMean(h, last)  [spread] s = Mul(m, t)  [decode] w = Conv(s, second)
        target = Concat<axis=0>(batch, last)  [flatten] y = Reshape(w, target) }""",
    first=normal(4, 4, 1, scale=0.3),
    second=normal(2, 4, 1, scale=0.3),
    zero=np.float32(0),
    one=np.float32(1),
    last=[-1],
)
