"""The places in a model that each get a precision."""

import math
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

import onnx

from hexglass.tools.quantising.editing import MOVERS, GraphIndex

# ONNX Runtime gives the results of these their input's scale.
_SHARING = (*MOVERS, "AveragePool", "Gather", "GatherElements", "MaxPool", "Pad", "Resize")
_NORMS = ("BatchNormalization", "InstanceNormalization", "LayerNormalization")
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# Their float inputs or results are no activations, or they have subgraphs.
_NEVER_QUANTISED = ("Cast", "ConstantOfShape", "If", "Loop", "OneHot", "Range", "Scan", "TopK")


class Precision(IntEnum):
    EIGHT = 8
    SIXTEEN = 16
    FLOAT = 32


@dataclass(eq=False)
class Site:
    name: str
    kind: Literal["activation", "operand", "weights", "constant"]
    """An operand is the second one of a product, such as attention's keys, and arrives at run time."""
    values: list[str] = field(default_factory=list)
    """All that have its scale."""
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    """All that make or read one of them."""
    channel_axis: int | None = None
    least: Precision = Precision.EIGHT


Choice = dict[Site, Precision]


class Sites:
    def __init__(self, index: GraphIndex, left_out: set[str]) -> None:
        self.index = index
        varying = index.varying()
        self.nodes = [
            node
            for node in index.graph.node
            if node.name not in left_out and node.op_type not in _NEVER_QUANTISED and not node.domain
            if node.output[0] in varying and index.is_float(node.output[0])
        ]
        self.gains: dict[str, onnx.NodeProto] = {}
        """Those of norms, which follow their activations."""
        self.of_value: dict[str, Site] = {}
        self._quantised = {node.name for node in self.nodes}
        for node in self.nodes:
            self._add(node)
        self.all = list(dict.fromkeys(self.of_value.values()))

    def _site(self, name: str, node: onnx.NodeProto, like: str | None = None) -> Site:
        if name not in self.of_value:
            kind: Literal["activation", "constant"] = "constant" if name in self.index.constants else "activation"
            self.of_value[name] = self._site(like, node) if like else Site(name, kind)
            self.of_value[name].values.append(name)
        site = self.of_value[name]
        if not site.nodes or site.nodes[-1] is not node:
            site.nodes.append(node)
        return site

    def _add(self, node: onnx.NodeProto) -> None:
        index, op_type = self.index, node.op_type
        has_parameters = op_type in (*_SHARING, *_NORMS, "Clip")
        count = 1 if has_parameters else 2 if op_type in _PRODUCTS else len(node.input)
        # A scalar is exact at any precision.
        operands = [name for name in node.input[:count] if index.is_float(name) and index.scalar(name) is None]
        for name in operands:
            self._site(name, node)
        for name in filter(index.is_float, node.output):
            # The range of a result that is only clamped is that of the clamp.
            clamp = None if op_type in _SHARING else index.sole_reader(name, "Clip", "Relu")
            if clamp and clamp.name in self._quantised:
                self._site(name, node, like=clamp.output[0])
            else:
                self._site(name, node, like=operands[0] if op_type in _SHARING and operands else None)
        if op_type in _NORMS and node.input[1] in index.constants:
            self.gains[node.input[1]] = node
        if op_type in _PRODUCTS and node.input[1] in self.of_value:
            self._mark_second_operand(node)
        if op_type == "Softmax":
            # HTP's is slower in 8 bits, which a mask would fill besides.
            for name in (*operands, node.output[0]):
                self.of_value[name].least = Precision.SIXTEEN

    def _mark_second_operand(self, node: onnx.NodeProto) -> None:
        site = self.of_value[node.input[1]]
        if node.input[1] not in self.index.constants:
            site.kind = "operand" if site.kind == "activation" else site.kind
            return
        site.kind = "weights"
        is_transposed = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
        if node.op_type != "MatMul" or self.index.rank(node.input[1]) == 2:
            site.channel_axis = 0 if node.op_type == "Conv" or is_transposed else 1


def elements_of(index: GraphIndex, site: Site) -> int:
    """Of its first value. An open dimension counts as a typical one."""
    typical = 64
    if site.name in index.constants:
        return math.prod(index.constants[site.name].dims)
    return math.prod(dim.dim_value or typical for dim in index.infos[site.name].type.tensor_type.shape.dim)
