"""Small models in ONNX's text format, and seeded values for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike

from hexglass.model.signature import Array, Sample


def model(graph: str, opset: int = 18, **constants: Any) -> onnx.ModelProto:
    """Each keyword becomes an initialiser."""
    imports = f'"": {opset}, "com.microsoft": 1, "local": 1'
    parsed = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {graph}")
    parsed.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items())
    return parsed


def one_node(
    op_type: str,
    inputs: Sequence[Any],
    *,
    constants: Sequence[int] = (),
    opset: int = 18,
    outputs: int = 1,
    domain: str = "",
    **attributes: Any,
) -> tuple[onnx.ModelProto, Sample]:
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


def normal(*shape: int, scale: float = 1.0, seed: int = 0, dtype: DTypeLike = np.float32) -> Array:
    """Values that FP16 holds exactly, so that comparisons and rounding have one right answer."""
    values = np.random.default_rng([seed, *shape]).standard_normal(shape) * scale
    return np.asarray(values).astype(np.float16).astype(dtype)


def integers(*shape: int, low: int = -50, high: int = 50, seed: int = 0, dtype: DTypeLike = np.int64) -> Array:
    return np.asarray(np.random.default_rng([seed, *shape]).integers(low, high, shape)).astype(dtype)


def with_shapes(model: onnx.ModelProto, *shapes: Sequence[int]) -> onnx.ModelProto:
    """Declares the shapes of float outputs that ONNX Runtime does not infer."""
    for output, shape in zip(model.graph.output, shapes, strict=True):
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape))
    return model


def around(middle: int, spread: int, *shape: int, dtype: DTypeLike = np.uint8, seed: int = 0) -> Array:
    """Integers at most `spread` from `middle`."""
    return integers(*shape, low=middle - spread, high=middle + spread + 1, dtype=dtype, seed=seed)


def on_stored(body: str, result: tuple[float, Any], **operands: Any) -> tuple[onnx.ModelProto, Sample]:
    """A model and its feed, in which `body` makes `r` from dequantised operands, and `r` is quantised as `result`.

    `result` is (scale, zero point), and an operand is (integers, scale, zero point). One whose name starts with "w" is
    a constant; with several scales, along its first axis. An operand that is no tuple is a plain constant.
    """
    constants = {name: value for name, value in operands.items() if not isinstance(value, tuple)}
    constants |= {"y_scale": np.float32(result[0]), "y_zero": result[1]}
    feed: Sample = {}
    steps = []
    for name, operand in operands.items():
        if name in constants:
            continue
        stored, scale, zero = operand
        (constants if name.startswith("w") else feed)[f"{name}_stored"] = stored
        zero = np.broadcast_to(zero, np.shape(scale)).astype(stored.dtype)
        constants |= {f"{name}_scale": np.float32(scale), f"{name}_zero": zero}
        steps.append(f"{name} = DequantizeLinear<axis=0>({name}_stored, {name}_scale, {name}_zero)")
    inputs = ", ".join(f"{array.dtype}{list(array.shape)} {name}" for name, array in feed.items())
    text = f"""g ({inputs}) => (float[] y) {{
        {" ".join(steps)}  {body}
        q = QuantizeLinear(r, y_scale, y_zero)  y = DequantizeLinear(q, y_scale, y_zero) }}"""
    return model(text, 21, **constants), feed
