"""The sizes that a model holds, in tensors, shape constants and attributes, and the model with smaller ones."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx

from hexglass.model.loading import Model
from hexglass.model.signature import Array, Sample
from hexglass.model.values import value_info
from hexglass.running.outcome import Case

# The input of each operator whose values are sizes.
_SIZE_INPUT = {
    "ConstantOfShape": 0,
    "Expand": 1,
    "Reshape": 1,
    "Resize": 3,
    "Slice": 2,
    "Split": 1,
    "Tile": 1,
    "TopK": 1,
}
_SIZE_ATTRIBUTES = ("group", "hidden_size", "kernel_shape", "num_heads", "output_shape", "split", "K", "N")


@dataclass(frozen=True)
class Extent:
    """An axis of a tensor, an entry of a shape constant, or an entry of the attribute `name` of a node."""

    kind: Literal["axis", "entry", "attribute"]
    name: str
    position: int
    node: int = 0


def extents(case: Case) -> dict[Extent, int]:
    """Those that could be smaller, with their sizes."""
    graph = case.model.proto.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    shapes = {name: array.shape for name, array in case.sample.items()}
    shapes |= {name: tuple(tensor.dims) for name, tensor in weights.items()}
    found: dict[Extent, int] = {}
    for index, node in enumerate(graph.node):
        position = _SIZE_INPUT.get(node.op_type, len(node.input))
        if position < len(node.input) and (name := node.input[position]) in weights:
            shapes.pop(name, None)
            sizes = _values(weights[name], case.model).ravel()
            found |= {Extent("entry", name, at): int(size) for at, size in enumerate(sizes)}
        for attribute in node.attribute:
            if attribute.name in _SIZE_ATTRIBUTES:
                numbers = attribute.ints or [attribute.i]
                found |= {Extent("attribute", attribute.name, at, index): size for at, size in enumerate(numbers)}
    found |= {Extent("axis", name, axis): size for name, shape in shapes.items() for axis, size in enumerate(shape)}
    # Exporters write the largest integer for "to the end".
    return {extent: size for extent, size in found.items() if 1 < size < np.iinfo(np.int32).max}


def cropped(case: Case, sizes: Mapping[Extent, int], *, keep_end: bool = False) -> Case:
    """Tensors keep their first values, or their last. The result need not be a valid model."""
    proto = copy.deepcopy(case.model.proto)
    weights = {tensor.name: tensor for tensor in proto.graph.initializer}
    arrays = dict(case.sample)

    def array_of(name: str) -> Array:
        return arrays[name] if name in arrays else _values(weights[name], case.model)

    for extent, size in sizes.items():
        if extent.kind == "attribute":
            _set_attribute(proto.graph.node[extent.node], extent, size)
        elif extent.kind == "entry":
            arrays[extent.name] = array_of(extent.name).copy()
            arrays[extent.name].flat[extent.position] = size
        else:
            positions = range(-size, 0) if keep_end else range(size)
            arrays[extent.name] = array_of(extent.name).take(positions, extent.position)
    for node in proto.graph.node:
        if node.op_type == "Gather" and node.input[0] in arrays and node.input[1] in {*arrays, *weights}:
            axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
            arrays[node.input[1]] = _within(array_of(node.input[1]), arrays[node.input[0]].shape[axis])

    for name in arrays.keys() & weights.keys():
        weights[name].CopyFrom(onnx.numpy_helper.from_array(arrays[name], name))
    sample: Sample = {name: arrays[name] for name in case.sample}
    for value in proto.graph.input:
        value.CopyFrom(value_info(value.name, sample[value.name]))
    return Case(Model(proto, case.model.folder), sample)


def _values(tensor: onnx.TensorProto, model: Model) -> Array:
    # Reading external data changes the tensor.
    return onnx.numpy_helper.to_array(copy.deepcopy(tensor), str(model.folder or ""))


def _set_attribute(node: onnx.NodeProto, extent: Extent, size: int) -> None:
    attribute = next(each for each in node.attribute if each.name == extent.name)
    if attribute.ints:
        attribute.ints[extent.position] = size
    else:
        attribute.i = size


def _within(indices: Array, length: int) -> Array:
    """Indices for a table that was cropped. They keep their signs."""
    return np.asarray(np.clip(indices, -length, length - 1), indices.dtype)
