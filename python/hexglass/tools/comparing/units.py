"""The pieces of a preoptimised model that are judged as one: a node, or the nodes of a fusion."""

from collections import defaultdict
from dataclasses import dataclass

import onnx

from hexglass.model.encodings import DEQUANTISE, QUANTISE, QUANTISE_DYNAMICALLY
from hexglass.model.loading import Model
from hexglass.model.values import values_read
from hexglass.running.report import Node, Report

_CONVERSIONS = (QUANTISE, DEQUANTISE, QUANTISE_DYNAMICALLY)


@dataclass(frozen=True, eq=False)
class Unit:
    nodes: list[onnx.NodeProto]
    depths: list[int]
    inputs: list[str]
    """The values that it takes from outside, constants included."""
    outputs: list[str]
    """The values that are used outside it. To tap any other would undo the fusion."""
    reported: list[Node]
    """What the original model's report says of these nodes, then of the nodes in their subgraphs."""

    @property
    def is_quantised(self) -> bool:
        return any(node.op_type in _CONVERSIONS for node in self.nodes)

    @property
    def lead(self) -> onnx.NodeProto:
        """The node that stands for all: the last, or among conversions the one that computes."""
        if not (self.is_quantised and self.fusion):
            return self.nodes[-1]
        computing = [node for node in self.nodes if node.op_type not in _CONVERSIONS] or self.nodes
        return next((node for node in computing if node.op_type.startswith(self.fusion)), computing[-1])

    @property
    def name(self) -> str:
        return self.lead.name

    @property
    def fusion(self) -> str | None:
        return next((node["fusion"]["op_type"] for node in self.reported if node["fusion"] and not node["graph"]), None)

    @property
    def npu_names(self) -> list[str]:
        """The names by which `cpu_nodes` takes it off the NPU."""
        return [node["name"] for node in self.reported if node["placement"] == "npu"]

    @property
    def requested_names(self) -> list[str]:
        """What the user's own `cpu_nodes` holds of it, as the preoptimised model calls it."""
        requested = [node for node in self.reported if node["cause"] == "requested"]
        own = self.nodes if any(not node["graph"] for node in requested) else []
        return [*(node.name for node in own), *(node["name"] for node in requested if node["graph"])]


def find_units(model: Model, report: Report) -> list[Unit]:
    """In order of depth, which is also an order in which they can run."""
    nodes = list(model.proto.graph.node)
    entries = _report_entries(nodes, report)
    groups: dict[object, list[onnx.NodeProto]] = defaultdict(list)
    readers: dict[str, set[object]] = defaultdict(set, {output.name: {None} for output in model.proto.graph.output})
    for node in nodes:
        entry = entries.get(node.name)
        key = node.name if entry is None else entry["fusion"]["id"] if entry["fusion"] else entry["name"]
        groups[key].append(node)
        for name in values_read(node):
            readers[name].add(key)

    depths = _depths(nodes)
    in_scope = {value.name for value in model.proto.graph.input}
    in_scope.update(tensor.name for tensor in model.proto.graph.initializer)
    in_scope.update(name for node in nodes for name in node.output)
    hosted: dict[str, list[Node]] = defaultdict(list)
    for inner in report["nodes"]:
        if inner["graph"]:
            hosted[inner["graph"]].append(inner)

    units = []
    for group, members in groups.items():
        written = [name for node in members for name in node.output if name]
        read = dict.fromkeys(name for node in members for name in values_read(node))
        reported = list({entries[n.name]["name"]: entries[n.name] for n in members if n.name in entries}.values())
        for host in reported:  # It grows as it is read, to reach subgraphs at any depth.
            reported += hosted.pop(host["name"], [])
        inputs = [name for name in read if name in in_scope and name not in written]
        outputs = [name for name in written if readers[name] - {group}]
        units.append(Unit(members, [depths[node.name] for node in members], inputs, outputs, reported))
    return sorted(units, key=lambda unit: unit.depths[-1])


def _report_entries(nodes: list[onnx.NodeProto], report: Report) -> dict[str, Node]:
    """Matches by value, not by name: a step of an op that only the CPU expands belongs to the op's last node."""
    owners = {name: node for node in report["nodes"] if not node["graph"] for name in node["outputs"] if name}
    entries = {}
    for node in reversed(nodes):
        if entry := next((owners[name] for name in node.output if name in owners), None):
            entries[node.name] = entry
            for name in filter(None, node.input):
                owners.setdefault(name, entry)
    return entries


def _depths(nodes: list[onnx.NodeProto]) -> dict[str, int]:
    of_nodes: dict[str, int] = {}
    of_values: dict[str, int] = {}
    for node in nodes:
        of_nodes[node.name] = 1 + max((of_values.get(name, 0) for name in values_read(node)), default=0)
        of_values.update(dict.fromkeys(node.output, of_nodes[node.name]))
    return of_nodes
