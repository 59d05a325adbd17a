"""Which values of a model are quantised, and what their integers stand for."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from hexglass.base.native import ask
from hexglass.model.loading import Model
from hexglass.model.signature import Array
from hexglass.model.values import constant_values, value_infos

QUANTISE, DEQUANTISE, QUANTISE_DYNAMICALLY = "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"
INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger")
# Quantisers let these work on the integers, whose meaning they leave as it is.
MOVERS = ("Flatten", "Gather", "MaxPool", "Pad", "Reshape", "Resize", "Split", "Squeeze", "Transpose", "Unsqueeze")
_CONTRIB_DOMAIN = "com.microsoft"
_STORAGE_TYPES = (np.uint8, np.int8, np.uint16, np.int16)


@dataclass(frozen=True)
class Encoding:
    scale: Array
    zero: Array
    """Has the type of the integers."""
    axis: int = 1

    def steps(self, rank: int) -> Array:
        """The scale, shaped to broadcast against a tensor."""
        return self._along_axis(self.scale, rank)

    def real(self, values: Array) -> Array:
        """Floats are real already."""
        if values.dtype.kind == "f":
            return values
        with np.errstate(all="ignore"):
            offsets = values - self._along_axis(self.zero, values.ndim)
            return np.asarray(offsets * self.steps(values.ndim), np.float32)

    def stored(self, real: Array) -> Array:
        limits = np.iinfo(self.zero.dtype)
        with np.errstate(all="ignore"):
            levels = np.rint(real / self.steps(real.ndim)) + self._along_axis(self.zero, real.ndim)
            return np.asarray(np.clip(levels, limits.min, limits.max)).astype(self.zero.dtype)

    def _along_axis(self, parameter: Array, rank: int) -> Array:
        shape = [] if parameter.size == 1 else [-1] + [1] * (rank - 1 - self.axis % rank)
        return parameter.astype(np.float64).reshape(shape)


def dynamic_encoding(real: Array) -> Encoding:
    """The one that DynamicQuantizeLinear chooses."""
    low, high = (float(end(real, initial=0, where=np.isfinite(real))) for end in (np.min, np.max))
    scale = (high - low) / np.iinfo(np.uint8).max or 1
    return Encoding(np.array(scale), np.array(round(-low / scale), np.uint8))


@dataclass(frozen=True)
class Operands:
    """Positions among a node's inputs. A scale is followed by its zero point."""

    quantised: tuple[int, ...]
    """Each is followed by its scale."""
    output_scale: int | None


def quantised_operands(node: onnx.NodeProto) -> Operands | None:
    return _operands_of("" if node.domain == "ai.onnx" else node.domain, node.op_type, len(node.input))


@functools.cache
def _operands_of(domain: str, op_type: str, inputs: int) -> Operands | None:
    found = ask("quantised_operands", domain=domain, op_type=op_type, inputs=inputs)
    operands = Operands(tuple(found["inputs"]), found["output_scale"])
    return operands if operands.quantised or operands.output_scale is not None else None


def input_at(node: onnx.NodeProto, position: int | None) -> str:
    """Empty if it is left out."""
    return node.input[position] if position is not None and position < len(node.input) else ""


def integer_attribute(node: onnx.NodeProto, name: str, default: int) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), default)


def find_encodings(model: Model) -> dict[str, Encoding]:
    """For the 8-bit and 16-bit values of the main graph that have constant scales, and the floats made from them."""
    known = value_infos(model)
    types = {name: value.type.tensor_type.elem_type for name, value in known.items()}
    types |= {tensor.name: tensor.data_type for tensor in model.proto.graph.initializer}
    scaled = [(node, name, at) for node in model.proto.graph.node for name, at in _scaled_values(node)]
    constants = constant_values(model, {input_at(node, at + offset) for node, _, at in scaled for offset in (0, 1)})

    encodings: dict[str, Encoding] = {}
    for node, name, at in scaled:
        storage = onnx.helper.tensor_dtype_to_np_dtype(types.get(name) or onnx.TensorProto.UINT8)
        scale = constants.get(input_at(node, at))
        zero = constants.get(node.input[at + 1]) if input_at(node, at + 1) else np.zeros((), storage)
        if scale is None or zero is None or zero.dtype not in _STORAGE_TYPES:
            continue
        if scale.size == 1 or (node.op_type in (QUANTISE, DEQUANTISE) and not integer_attribute(node, "block_size", 0)):
            encoding = Encoding(scale, zero, integer_attribute(node, "axis", 1))
            encodings.setdefault(name, encoding)
            if node.op_type == DEQUANTISE:
                encodings[node.output[0]] = encoding
    floats = {node.output[0] for node in model.proto.graph.node if node.op_type == DEQUANTISE}
    for node in model.proto.graph.node:
        source = node.input[0] if node.op_type in MOVERS else ""
        if source in encodings and source not in floats and encodings[source].scale.size == 1:
            for name in node.output if node.op_type == "Split" else node.output[:1]:
                encodings.setdefault(name, encodings[source])
    return encodings


def _scaled_values(node: onnx.NodeProto) -> Iterable[tuple[str, int]]:
    """Each with the position of its scale."""
    if operands := quantised_operands(node):
        yield from ((node.input[position], position + 1) for position in operands.quantised)
        if operands.output_scale is not None and input_at(node, operands.output_scale):
            yield node.output[0], operands.output_scale


def scale_names(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    return {input_at(node, position) for node in nodes for _, position in _scaled_values(node)}


def conversion(op_type: str, inputs: Iterable[str], output: str, **attributes: Any) -> onnx.NodeProto:
    """A Q or DQ in ONNX Runtime's own domain, where it takes 16 bits and an axis at any opset."""
    return onnx.helper.make_node(op_type, list(inputs), [output], output, domain=_CONTRIB_DOMAIN, **attributes)


def allow_conversions(proto: onnx.ModelProto) -> None:
    if all(opset.domain != _CONTRIB_DOMAIN for opset in proto.opset_import):
        proto.opset_import.append(onnx.helper.make_opsetid(_CONTRIB_DOMAIN, 1))


def store_parameters(encoding: Encoding, value: str, graph: onnx.GraphProto) -> list[str]:
    """Adds the scale and the zero point of `value` to `graph`, and gives their names."""
    names = [f"{value} (scale)", f"{value} (zero point)"]
    arrays = encoding.scale.astype(np.float32), np.resize(encoding.zero, encoding.scale.shape)
    graph.initializer.extend(map(onnx.numpy_helper.from_array, arrays, names))
    return names
