"""Cuts some nodes out of a preoptimised model, as a model of their own that is fed the CPU's values."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np
import onnx

from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.model.values import value_info, value_infos, values_read
from hexglass.running.agreement import compare
from hexglass.running.cpu import CpuSession
from hexglass.running.outcome import Case
from hexglass.running.taps import cpu_values


class Cutter:
    """Nodes are given by their positions in the whole model."""

    def __init__(self, whole: Case) -> None:
        self._whole = whole
        graph = whole.model.proto.graph
        self.nodes = list(graph.node)
        self._reads = [values_read(node) for node in self.nodes]
        self._weights = {tensor.name: tensor for tensor in graph.initializer}
        self._producer = {name: index for index, node in enumerate(self.nodes) for name in node.output if name}
        self._readers: dict[str, set[int]] = defaultdict(set)
        self._constants = set(self._weights)
        for index, names in enumerate(self._reads):
            for name in names:
                self._readers[name].add(index)
            if self._constants.issuperset(names):
                self._constants.update(self.nodes[index].output)

    def main_nodes(self) -> list[int]:
        """All but the Q and DQ nodes that only give another node its quantised types."""
        others = [index for index, node in enumerate(self.nodes) if not node.op_type.endswith("uantizeLinear")]
        attached = set(self.with_quantisation(others)) - set(others)
        return [index for index in range(len(self.nodes)) if index not in attached]

    def with_quantisation(self, kept: Collection[int]) -> list[int]:
        """Adds DQ before each node and Q, DQ after it: without them it would be another op, in floats."""
        sources = (self._producer[name] for index in kept for name in self._reads[index] if name in self._producer)
        before = self._of_type(sources, "DequantizeLinear")
        after = self._of_type(self._successors(kept), "QuantizeLinear")
        # Ending in floats, the piece is judged by SQNR, and not failed for being one step off.
        ends = self._of_type(self._successors({*kept, *after}), "DequantizeLinear")
        return sorted({*kept, *before, *after, *ends})

    def _successors(self, nodes: Iterable[int]) -> set[int]:
        return {reader for index in nodes for name in self.nodes[index].output for reader in self._readers[name]}

    def _of_type(self, nodes: Iterable[int], op_type: str) -> set[int]:
        return {index for index in nodes if self.nodes[index].op_type == op_type}

    def cut(self, kept: list[int]) -> Case | None:
        """None if the cut goes through a value that is no tensor, or that ONNX Runtime cannot hand over."""
        model, members = self._whole.model, set(kept)
        made = [name for index in kept for name in self.nodes[index].output if name]
        returned = {output.name for output in model.proto.graph.output}
        outputs = [name for name in made if name in returned or self._readers[name] - members]
        read = dict.fromkeys(name for index in kept for name in self._reads[index])
        severed = [name for name in read if name in self._producer and self._producer[name] not in members]
        known = value_infos(model)
        untyped = [name for name in outputs if name not in known or not known[name].type.tensor_type.HasField("shape")]
        values = dict(self._whole.sample)
        try:
            for batch in cpu_values(model, [*severed, *untyped], self._whole.sample):
                values |= batch
        except HexglassError:
            return None
        if not all(isinstance(values[name], np.ndarray) for name in severed):
            return None

        fed = [name for name in read if name in severed or name in self._whole.sample]
        sample = {name: values[name] for name in fed if name not in self._constants}
        weights = [self._weights[name] for name in read if name in self._weights]
        weights += [onnx.numpy_helper.from_array(values[name], name) for name in fed if name in self._constants]
        graph = onnx.helper.make_graph(
            [self.nodes[index] for index in kept],
            "reduced",
            [value_info(name, array) for name, array in sample.items()],
            [_unsized(value_info(name, values[name]) if name in untyped else known[name]) for name in outputs],
            weights,
        )
        domains = {"", *(node.domain for node in graph.node)}
        opsets = [opset for opset in model.proto.opset_import if opset.domain in domains]
        # Before version 4, weights had to be listed as inputs too.
        proto = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=max(model.proto.ir_version, 4))
        return Case(Model(proto, model.folder), sample)

    def spoils(self, inner: Sample, expected: Sample, min_sqnr: float) -> bool:
        """Whether these inner values, with all else done by the CPU, make one of the outputs `expected` wrong."""
        proto = copy.deepcopy(self._whole.model.proto)
        inner = {name: value for name, value in inner.items() if isinstance(value, np.ndarray)}
        for name, array in inner.items():
            outputs = proto.graph.node[self._producer[name]].output
            outputs[list(outputs).index(name)] = f"{name} (replaced)"
            proto.graph.input.append(value_info(name, array))
        try:
            results = CpuSession(Model(proto, self._whole.model.folder)).run({**self._whole.sample, **inner})
        except HexglassError:
            return True
        return not all(compare(name, results[name], cpu, min_sqnr).agrees for name, cpu in expected.items())


def _unsized(value: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
    """An output's sizes follow from those of the inputs, which are yet to shrink."""
    value = copy.deepcopy(value)
    for dim in value.type.tensor_type.shape.dim:
        dim.Clear()
    return value
