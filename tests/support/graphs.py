"""Small models in ONNX's text format."""

import numpy as np
import onnx


def model(graph, opset=18, **constants):
    """Each keyword becomes an initialiser."""
    imports = f'"": {opset}, "com.microsoft": 1, "local": 1'
    parsed = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {graph}")
    parsed.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items())
    return parsed


def one_node(op_type, inputs, *, constants=(), opset=18, outputs=1, domain="", **attributes):
    """A model of one node, and its feed. `inputs` are arrays, or None for one left out; `constants` are positions."""
    names = ["" if array is None else f"in{position}" for position, array in enumerate(inputs)]
    arrays = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    fixed = {names[position] for position in constants if position < len(names)}
    feed = {name: array for name, array in arrays.items() if name not in fixed}
    results = [f"out{position}" for position in range(outputs)]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op_type, names, results, "node", domain=domain, **attributes)],
        "g",
        [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feed.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results],
        [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items() if name in fixed],
    )
    imports = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=imports), feed


def declared(graph, *results):
    """The model with the types and shapes of `results` declared for its outputs."""
    for output, result in zip(graph.graph.output, results, strict=True):
        element_type = onnx.helper.np_dtype_to_tensor_dtype(result.dtype)
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, element_type, result.shape))
    return graph


def check_node(npu, op_type, inputs, *, rtol=0.01, atol=0.001, options=None, **node):
    return npu.assert_matches_cpu(*one_node(op_type, inputs, **node), rtol=rtol, atol=atol, options=options)


def normal(*shape, scale=1.0, seed=0, dtype=np.float32):
    """Values that FP16 holds exactly, so that comparisons and rounding have one right answer."""
    values = np.random.default_rng([seed, *shape]).standard_normal(shape) * scale
    return np.asarray(values).astype(np.float16).astype(dtype)


def integers(*shape, low=-50, high=50, seed=0, dtype=np.int64):
    return np.asarray(np.random.default_rng([seed, *shape]).integers(low, high, shape)).astype(dtype)


def with_shapes(model, *shapes):
    """Declares the shapes of float outputs that ONNX Runtime does not infer."""
    for output, shape in zip(model.graph.output, shapes, strict=True):
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape))
    return model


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
