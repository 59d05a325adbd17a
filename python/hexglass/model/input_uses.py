"""Works out which values an input may take from what the graph does with it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import onnx
import onnx.inliner

from hexglass.model.loading import Model, all_graphs

# Ops that pass on the values of their first input, or of all inputs, only moved about or in another type.
_MOVES_FIRST = {"Cast", "CastLike", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Reshape"}
_MOVES_FIRST |= {"Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "QuantizeLinear", "DequantizeLinear"}
_MOVES_ALL = {"Concat", "Where"}

# The rest is keyed by op type and input position.
_POSITIVE = {("Div", 1), ("Mod", 1), ("Reciprocal", 0), ("Log", 0), ("Sqrt", 0), ("BatchNormalization", 4)}
_DOMAINS = {
    ("Acos", 0): (-0.9, 0.9),
    ("Asin", 0): (-0.9, 0.9),
    ("Atanh", 0): (-0.9, 0.9),
    ("Acosh", 0): (1.1, math.inf),
}
_DOMAINS |= dict.fromkeys(_POSITIVE, (0.5, math.inf))
_LAYOUT = {("Reshape", 1), ("Expand", 1), ("Squeeze", 1), ("Unsqueeze", 1), ("Split", 1), ("TopK", 1), ("CumSum", 1)}
_LAYOUT |= {("Resize", 2), ("Resize", 3), ("Slice", 3), ("Pad", 3)}
_INDEXED_TABLE = {("EmbedLayerNormalization", 0): 2, ("EmbedLayerNormalization", 1): 4}
_INDEXED_TABLE |= {(op, 1): 0 for op in ("Gather", "GatherElements", "GatherBlockQuantized", "ScatterElements")}
_MASKS = {("EmbedLayerNormalization", 7)}
_CACHES = {("GroupQueryAttention", 3), ("MultiHeadAttention", 6), ("Attention", 4)}
_POSITIONS = {("GroupQueryAttention", 9), ("RotaryEmbedding", 1), ("RotaryEmbedding", 3)}
_LAST_KEY, _KEY_COUNT = ("GroupQueryAttention", 5), ("GroupQueryAttention", 6)

# Attention adds a number at least this negative to the scores of masked tokens.
_MASKING_BIAS = -1000


@dataclass
class Use:
    """What the consumers of one input demand of it."""

    low: float = -math.inf
    high: float = math.inf
    is_index: bool = False
    is_mask: bool = False
    layout_of: str | None = None
    """The type of an op that takes its shape or axes from the input. Random values will not do for that."""
    in_decoder: Literal["cache", "fixed_cache", "positions", "mask", "last_key", "key_count"] | None = None

    def limit(self, low: float, high: float) -> None:
        self.low, self.high = max(self.low, low), min(self.high, high)


class UseFinder:
    def __init__(self, model: Model) -> None:
        proto = onnx.inliner.inline_local_functions(model.proto) if model.proto.functions else model.proto
        self._consumers: dict[str, list[tuple[onnx.NodeProto, int]]] = defaultdict(list)
        self._constants: dict[str, onnx.TensorProto] = {}
        self._shapes: dict[str, list[int]] = {}
        self._outputs: set[str] = set()
        for graph in all_graphs(onnx.shape_inference.infer_shapes(proto).graph):
            self._index(graph)

    def _index(self, graph: onnx.GraphProto) -> None:
        self._constants |= {tensor.name: tensor for tensor in graph.initializer}
        self._outputs |= {value.name for value in graph.output}
        for value in (*graph.input, *graph.value_info, *graph.output):
            self._shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        self._shapes |= {tensor.name: list(tensor.dims) for tensor in graph.initializer}
        for node in graph.node:
            for position, name in enumerate(node.input):
                self._consumers[name].append((node, position))
            if node.op_type == "Constant":
                constant = onnx.helper.get_attribute_value(node.attribute[0]) if node.attribute else None
                if isinstance(constant, int | float):
                    constant = onnx.helper.make_tensor("", onnx.TensorProto.DOUBLE, [], [constant])
                if isinstance(constant, onnx.TensorProto):
                    self._constants[node.output[0]] = constant
            elif node.op_type in ("Cast", "CastLike", "Identity") and node.input[0] in self._constants:
                self._constants[node.output[0]] = self._constants[node.input[0]]

    def use_of(self, name: str, is_float: bool) -> Use:
        use = Use()
        for node, position, offset in self._readers(name):
            role = (node.op_type, position)
            self._note_decoder_role(use, node, position, is_float)
            if (size := self._indexed_size(node, position)) is not None:
                use.is_index = True
                use.limit(max(0, -offset), size - 1 - offset)
            elif role in _DOMAINS:
                use.limit(_DOMAINS[role][0] - offset, _DOMAINS[role][1] - offset)
            elif role == ("Pow", 0) and not self._is_natural_number(node.input[1]):
                use.limit(0.5 - offset, math.inf)
            elif role in _LAYOUT or (node.op_type.startswith("Reduce") and position == 1):
                use.layout_of = node.op_type
            elif offset == 0 and self._reads_as_mask(node, position, is_float):
                use.is_mask = True
        return use

    def _note_decoder_role(self, use: Use, node: onnx.NodeProto, position: int, is_float: bool) -> None:
        role = (node.op_type, position)
        if is_float:
            continues = (
                role == ("Concat", 0) and _int_attribute(node, "axis") in (2, -2) and node.output[0] in self._outputs
            )
            if continues or role in _CACHES:
                past, present = (self._shapes.get(name) for name in (node.input[position], [*node.output, ""][1]))
                use.in_decoder = "fixed_cache" if past == present and past else "cache"
        elif role in (_LAST_KEY, _KEY_COUNT):
            use.in_decoder = "last_key" if role == _LAST_KEY else "key_count"
        elif role == ("ReduceSum", 0) and self._reaches(node.output[0], {_LAST_KEY}):
            use.in_decoder = "mask"
        elif role in _POSITIONS or (node.op_type in ("MatMul", "Mul") and self._reaches(node.output[0], {("Cos", 0)})):
            use.in_decoder = "positions"

    def _reaches(self, name: str, roles: set[tuple[str, int]]) -> bool:
        return any((node.op_type, position) in roles for node, position, _ in self._readers(name))

    def _readers(self, name: str) -> Iterator[tuple[onnx.NodeProto, int, float]]:
        """Each node that reads the values of `name`, at which input, and the constant added to them on the way."""
        pending, seen = [(name, 0.0)], {name}
        while pending:
            value, offset = pending.pop()
            for node, position in self._consumers[value]:
                yield node, position, offset
                added = self._constant_added(node, position)
                if added is not None:
                    pending += [(output, offset + added) for output in node.output if output not in seen]
                    seen.update(node.output)

    def _constant_added(self, node: onnx.NodeProto, position: int) -> float | None:
        """None unless the node's outputs are the values at `position` plus a constant."""
        if node.op_type in _MOVES_ALL:
            return None if (node.op_type, position) == ("Where", 0) else 0
        if node.op_type in _MOVES_FIRST and position == 0:
            return 0
        if node.op_type == "Add":
            return self._scalar(node.input[1 - position])
        if (node.op_type, position) == ("Sub", 0) and (subtracted := self._scalar(node.input[1])) is not None:
            return -subtracted
        return None

    def _indexed_size(self, node: onnx.NodeProto, position: int) -> int | None:
        """The length of the table that this input indexes. Where that is unknown, only index 0 is safe."""
        role = (node.op_type, position)
        if role in _INDEXED_TABLE:
            shape = self._shapes.get(node.input[_INDEXED_TABLE[role]], [])
            axis = _int_attribute(node, "axis")
            return max(shape[axis], 1) if -len(shape) <= axis < len(shape) else 1
        if role in (("GatherND", 1), ("ScatterND", 1)):
            first = _int_attribute(node, "batch_dims")
            count = (self._shapes.get(node.input[1]) or [0])[-1]
            return max(min(self._shapes.get(node.input[0], [])[first : first + count], default=1), 1)
        if role == ("OneHot", 0):
            return int(self._scalar(node.input[1]) or 1)
        return None

    def _reads_as_mask(self, node: onnx.NodeProto, position: int, is_float: bool) -> bool:
        if (node.op_type, position) in _MASKS:
            return True
        if node.op_type == "Cast":
            return _int_attribute(node, "to") == onnx.TensorProto.BOOL
        if node.op_type == "Equal":
            return self._scalar(node.input[1 - position]) in (0, 1)
        if (node.op_type, position) == ("Sub", 1) and self._scalar(node.input[0]) == 1:
            # For floats, 1 - x alone is as likely a gate.
            return not is_float or any(
                reader.op_type == "Mul" and (self._scalar(reader.input[1 - at]) or 0) <= _MASKING_BIAS
                for reader, at, _ in self._readers(node.output[0])
            )
        return False

    def _is_natural_number(self, name: str) -> bool:
        value = self._scalar(name)
        return value is not None and value >= 0 and value.is_integer()

    def _scalar(self, name: str) -> float | None:
        tensor = self._constants.get(name)
        if tensor is None or math.prod(tensor.dims) != 1:
            return None
        if tensor.external_data or tensor.data_type == onnx.TensorProto.STRING:
            return None
        return float(onnx.numpy_helper.to_array(tensor).item())


def _int_attribute(node: onnx.NodeProto, name: str) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), 0)
