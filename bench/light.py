"""The `light_*` CNNs of the onnx package. They come with constant fills for weights, and get seeded random ones."""

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from hexglass.model.signature import Array

_FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
_FACTORS = {("BatchNormalization", 1), ("BatchNormalization", 4), ("Mul", 1)}
# Before this version, every weight had to be an input too.
_IR_VERSION = 4


def light_cnn(name: str) -> onnx.ModelProto:
    model = onnx.load(_FOLDER / f"light_{name}.onnx")
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    shapes = {name: array.shape for name, array in constants.items() if array.dtype == np.float32}
    shapes |= {n.output[0]: tuple(constants[n.input[0]]) for n in graph.node if n.op_type == "ConstantOfShape"}
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]

    uses = {name: (node.op_type, index) for node in nodes for index, name in enumerate(node.input)}
    uses |= {node.input[0]: uses[node.output[0]] for node in nodes if node.op_type == "Unsqueeze"}
    random = np.random.default_rng(0)
    # Each residual Sum adds to the variance.
    gain = 0.7 if any(node.op_type == "Sum" for node in nodes) else 1.5
    weights = {name: _weight(shape, uses[name], gain, random) for name, shape in shapes.items() if name in uses}

    filled = onnx.helper.make_graph(
        nodes,
        graph.name,
        [value for value in graph.input if value.name not in constants],
        graph.output,
        [numpy_helper.from_array(array, name) for name, array in (constants | weights).items() if name in uses],
    )
    return onnx.helper.make_model(filled, ir_version=_IR_VERSION, opset_imports=model.opset_import)


def _weight(shape: tuple[int, ...], use: tuple[str, int], gain: float, random: np.random.Generator) -> Array:
    """Sized so that activations neither fade nor outgrow FP16 on their way through the layers."""
    if use in _FACTORS:
        return random.uniform(0.8, 1.2, shape).astype(np.float32)
    spread = math.sqrt(gain / math.prod(shape[1:])) if len(shape) > 1 else 0.05
    return random.normal(0, spread, shape).astype(np.float32)
