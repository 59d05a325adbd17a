"""Arranges the plugin's report for a reader: reasons by cost, fusions, and what crosses each partition's edge."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from hexglass.errors import NpuError
from hexglass.model.loading import Model
from hexglass.model.signature import Sample, dim_flags, tensor_inputs
from hexglass.running.npu import compile_for_npu
from hexglass.running.preoptimised import preoptimised
from hexglass.running.report import Endpoint, Node, Partition, Report, cpu_nodes_by_reason
from hexglass.running.work import Work, work_by_value, work_of
from hexglass.sessions import OptionValue

# For reasons to which the plugin adds no remedy of its own.
_GENERAL_REMEDIES = {
    "no_lowering": "Write it with operators that Hexglass has, or accept it on the CPU with cpu_nodes.",
    "unsupported": "Export the model without that form of the operator, or accept it on the CPU with cpu_nodes.",
    "backend_refused": "Try other types, ranks or attributes, or accept it on the CPU with cpu_nodes.",
    "dynamic_shape": "No --dim helps. Accept it on the CPU with cpu_nodes; what follows it can still use the NPU.",
    "island": "It moves to the NPU when its neighbours do.",
    "unused": "Remove it from the model.",
}


@dataclass(frozen=True)
class PlacedNode:
    verdict: Node
    depth: int
    """The length of the longest path from an input."""
    work: Work


@dataclass(frozen=True)
class Reason:
    """Nodes that are on the CPU for one reason, costliest first, with the words that the costliest was given."""

    cause: str
    reason: str
    remedy: str
    backend_lines: list[str]
    nodes: list[str]
    op_types: dict[str, int]
    work: Work


@dataclass(frozen=True)
class Fused:
    op_type: str
    instances: list[list[str]]
    """The nodes of each."""


@dataclass(frozen=True)
class Crossing:
    name: str
    tensor: str
    bytes: int
    direction: Literal["in", "out"]
    peers: list[str]
    """Where it comes from or goes: "model input", "model output", "CPU", "partition N" or "region N"."""
    is_internal: bool
    """It would not cross if the whole model were one partition."""


@dataclass(frozen=True)
class Part:
    index: int
    nodes: list[str]
    qnn_ops: int
    work: Work
    crossings: list[Crossing]

    def bytes(self, direction: Literal["in", "out"]) -> int:
        return sum(crossing.bytes for crossing in self.crossings if crossing.direction == direction)


@dataclass(frozen=True)
class Explanation:
    report: Report
    open_dims: list[str]
    """The dimensions of the model's inputs that have no size."""
    nodes: list[PlacedNode]
    reasons: list[Reason]
    fusions: list[Fused]
    partitions: list[Part]

    @property
    def unasked(self) -> list[Reason]:
        return [reason for reason in self.reasons if reason.cause != "requested"]

    @property
    def deferred(self) -> list[PlacedNode]:
        return [node for node in self.nodes if node.verdict["placement"] == "deferred"]

    @property
    def work(self) -> Work:
        return total_work(node.work for node in self.nodes)

    @property
    def internal_bytes(self) -> int:
        """What a run hands from partition to partition, or to and from the CPU's nodes. A value counts once."""
        crossings = (crossing for part in self.partitions for crossing in part.crossings)
        return sum({crossing.name: crossing.bytes for crossing in crossings if crossing.is_internal}.values())


def total_work(works: Iterable[Work]) -> Work:
    return sum(works, Work(0))


def explain_model(model: Model, options: Mapping[str, OptionValue], sample: Sample | None = None) -> Explanation:
    """`sample` is run only if some shapes cannot be known otherwise."""
    inputs = tensor_inputs(model)
    open_dims = list(dict.fromkeys(dim for spec in inputs for dim in spec.shape or () if isinstance(dim, str)))
    remedy = _remedy_for_shapes(open_dims, [spec.name for spec in inputs if spec.shape is None])
    # This goes first, so that a model that the CPU refuses is not blamed on the NPU.
    with preoptimised(model) as optimised:
        works = work_by_value(optimised)
    npu = compile_for_npu(model, options)
    if sample is not None and npu.report and npu.report["regions"]:
        npu.run(sample)
    report = npu.report
    if report is None:
        raise NpuError("nothing runs on the NPU: ONNX Runtime's optimisations left no node to run")

    nodes = [
        PlacedNode(node, depth, work_of(node, works))
        for node, depth in _with_depths(report["nodes"])
        if node["placement"] != "folded"
    ]
    reasons = [
        _reason([(node, work_of(node, works)) for node in group], remedy) for group in cpu_nodes_by_reason(report)
    ]
    reasons.sort(key=lambda reason: (reason.work.operations, len(reason.nodes)), reverse=True)
    edges = _Edges(model, report)
    partitions = [
        Part(
            partition["index"],
            partition["nodes"],
            len(partition["ops"]),
            total_work(node.work for node in nodes if node.verdict["partition"] == partition["index"]),
            edges.crossings(partition),
        )
        for partition in report["partitions"]
    ]
    return Explanation(report, open_dims, nodes, reasons, _fusions(report), partitions)


def _with_depths(nodes: Sequence[Node]) -> list[tuple[Node, int]]:
    after: dict[str, int] = {}
    found = []
    # Bodies read the main graph's values, but are reported before it.
    for node in sorted(nodes, key=lambda node: bool(node["graph"])):
        depth = max((after.get(name, 0) for name in node["inputs"]), default=0)
        after |= dict.fromkeys(filter(None, node["outputs"]), depth + 1)
        found.append((node, depth))
    return sorted(found, key=lambda pair: pair[1])


def _reason(group: list[tuple[Node, Work]], remedy_for_shapes: str) -> Reason:
    nodes = [node for node, _ in sorted(group, key=lambda pair: pair[1].operations, reverse=True)]
    costliest = nodes[0]
    cause = costliest["cause"] or ""
    remedy = costliest["remedy"] or _GENERAL_REMEDIES.get(cause, "")
    return Reason(
        cause,
        costliest["reason"],
        remedy_for_shapes if "--dim" in remedy else remedy,
        costliest["backend_lines"],
        [node["name"] for node in nodes],
        dict(Counter(node["op_type"] for node in nodes).most_common()),
        total_work(work for _, work in group),
    )


def _remedy_for_shapes(open_dims: Sequence[str], unranked_inputs: Sequence[str]) -> str:
    """The plugin sees only one value's dimensions, and cannot tell which of them are the inputs'."""
    if unranked_inputs:
        return f"The model does not give the rank of input {unranked_inputs[0]!r}. Declare it, or give --inputs."
    if not open_dims:
        return "The inputs' shapes are fixed, so no --dim helps: this size follows from values, or cannot be inferred."
    return f"Give {dim_flags(open_dims)}. In an application, use SessionOptions.add_free_dimension_override_by_name."


def _fusions(report: Report) -> list[Fused]:
    found: dict[str, dict[tuple[str, int], list[str]]] = {}
    for node in report["nodes"]:
        if (fusion := node["fusion"]) and node["placement"] == "npu":
            found.setdefault(fusion["op_type"], {}).setdefault((node["graph"], fusion["id"]), []).append(node["name"])
    return [Fused(op_type, list(instances.values())) for op_type, instances in found.items()]


class _Edges:
    """Tells where the values at a partition's edge come from and go."""

    def __init__(self, model: Model, report: Report) -> None:
        self._inputs = {value.name for value in model.proto.graph.input}
        self._outputs = {value.name for value in model.proto.graph.output}
        self._maker: dict[str, str] = {}
        self._readers: dict[str, set[str]] = {}
        for node in report["nodes"]:
            elsewhere = f"region {node['region']}" if node["placement"] == "deferred" else "CPU"
            place = elsewhere if node["partition"] is None else f"partition {node['partition']}"
            self._maker |= dict.fromkeys(node["outputs"], place)
            for name in node["inputs"]:
                self._readers.setdefault(name, set()).add(place)

    def crossings(self, partition: Partition) -> list[Crossing]:
        here = f"partition {partition['index']}"
        return [*map(self._entering, partition["inputs"]), *(self._leaving(end, here) for end in partition["outputs"])]

    # A value with no known peer belongs to an If, Loop or Scan, which runs on the CPU.
    def _entering(self, end: Endpoint) -> Crossing:
        is_internal = end["name"] not in self._inputs
        source = self._maker.get(end["name"], "CPU") if is_internal else "model input"
        return Crossing(end["name"], _tensor(end), end["bytes"], "in", [source], is_internal)

    def _leaving(self, end: Endpoint, here: str) -> Crossing:
        readers = sorted(self._readers.get(end["name"], set()) - {here})
        peers = [*readers, "model output"] if end["name"] in self._outputs else readers or ["CPU"]
        return Crossing(end["name"], _tensor(end), end["bytes"], "out", peers, peers != ["model output"])


def _tensor(end: Endpoint) -> str:
    return f"{end['type']}[{','.join(map(str, end['shape']))}]"
