"""The JSON report that the plugin writes to `report_path`: the fields that Python reads."""

import json
import re
from pathlib import Path
from typing import Literal, TypedDict

from hexglass.sessions import Status

# The compiler makes estimates for few chips.
ESTIMATED_CHIP = 77

Placement = Literal["npu", "cpu", "deferred", "folded"]
"""Only `settled` gives "folded": arithmetic on sizes, which a shape's compile turns into constants."""


class Backend(TypedDict):
    path: str
    build_id: str
    api_version: str
    simulator: bool


class Target(TypedDict):
    soc_model: int
    name: str
    htp_arch: int
    vtcm_mb: int
    has_floats: bool


class Fusion(TypedDict):
    op_type: str
    id: int


class Node(TypedDict):
    name: str
    op_type: str
    graph: str
    inputs: list[str]
    outputs: list[str]
    placement: Placement
    partition: int | None
    region: int | None
    fusion: Fusion | None
    cause: str | None
    reason: str
    remedy: str
    backend_lines: list[str]


class Op(TypedDict):
    type: str
    origin: list[str]
    text: str


class Endpoint(TypedDict):
    name: str
    type: str
    shape: list[int]
    bytes: int


class Estimate(TypedDict):
    cycles: int
    microseconds: int
    unpriced_ops: int
    ddr_read_bytes: int
    ddr_written_bytes: int


class Partition(TypedDict):
    index: int
    nodes: list[str]
    inputs: list[Endpoint]
    outputs: list[Endpoint]
    ops: list[Op]
    rewrites: list[str]
    guards: list[str]
    sentinels: list[str]
    estimate: Estimate | None
    estimate_with_stand_ins: Estimate | None
    rebuilt: "Build | None"


class Build(TypedDict):
    nodes: list[Node]
    partitions: list[Partition]


class RegionShape(Build):
    failed: bool
    dropped: bool


class Region(TypedDict):
    index: int
    nodes: list[str]
    shapes: list[RegionShape]
    compiles: int
    exceeded_max_shapes: bool


class StoredTensor(Endpoint):
    scale: float | None
    zero_point: int | None


class StoredGraph(TypedDict):
    name: str
    inputs: list[StoredTensor]
    outputs: list[StoredTensor]
    vtcm_mb: int
    spill_fill_bytes: int


class Chip(TypedDict):
    soc_model: int
    name: str
    htp_arch: int


class Binary(TypedDict):
    file: str | None
    bytes: int
    build_id: str
    chip: str
    graphs: list[StoredGraph]
    loads_on: list[Chip]


class Error(TypedDict):
    stage: Literal["options", "start", "plan", "load", "export", "run"]
    cause: Literal["option", "library", "file", "refused", "invalid_model", "backend", "shapes", "numbers", "other"]
    nodes: list[str]
    message: str


class Report(TypedDict):
    """After an error in the stage "options" or "start", `backend` and `target` are null."""

    hexglass_version: str
    backend: Backend
    target: Target
    fingerprint: str
    nodes: list[Node]
    partitions: list[Partition]
    regions: list[Region]
    binaries: list[Binary]
    error: Error | None
    status: Status


def read_report(path: Path) -> Report:
    report: Report = json.loads(path.read_bytes())
    return report


def settled(report: Report) -> Report:
    """As if the model had been built once: regions that have run and rebuilt partitions show their latest builds."""
    partitions = [part for part in report["partitions"] if not part.get("rebuilt")]
    places = {part["index"]: place for place, part in enumerate(partitions)}
    nodes: list[Node] = [
        {**node, "partition": places.get(node["partition"] or 0)} if node["placement"] == "npu" else node
        for node in report["nodes"]
    ]
    builds: list[tuple[Literal["partition", "region"], int, Build]] = [
        *(("partition", part["index"], rebuilt) for part in report["partitions"] if (rebuilt := part.get("rebuilt"))),
        *(("region", region["index"], region["shapes"][-1]) for region in report["regions"] if region["shapes"]),
    ]
    for field, index, build in builds:
        first_fusion = 1 + max((node["fusion"]["id"] for node in nodes if node["fusion"]), default=0)
        verdicts = {tuple(node["outputs"]): node for node in build["nodes"]}
        for position, node in enumerate(report["nodes"]):
            if node[field] == index:
                nodes[position] = _with_verdict(node, verdicts, len(partitions), first_fusion)
        partitions += build["partitions"]
    return {**report, "nodes": nodes, "partitions": [{**part, "index": index} for index, part in enumerate(partitions)]}


def _with_verdict(node: Node, verdicts: dict[tuple[str, ...], Node], first_partition: int, first_fusion: int) -> Node:
    verdict = verdicts.get(tuple(node["outputs"]))
    if verdict is None:
        return {**node, "placement": "folded"}
    partition, fusion = verdict["partition"], verdict["fusion"]
    return {
        **node,
        "placement": verdict["placement"],
        "partition": None if partition is None else partition + first_partition,
        "fusion": fusion and {**fusion, "id": fusion["id"] + first_fusion},
        "cause": verdict["cause"],
        "reason": verdict["reason"],
        "remedy": verdict["remedy"],
        "backend_lines": verdict["backend_lines"],
    }


def nodes_on(report: Report, placement: Placement) -> list[Node]:
    return [node for node in report["nodes"] if node["placement"] == placement]


def may_use_npu(report: Report) -> bool:
    return any(node["placement"] in ("npu", "deferred") for node in report["nodes"])


def _reason_key(node: Node) -> tuple[str, ...]:
    """Equal for nodes that are on the CPU for the same reason, whatever names and sizes that reason quotes."""
    cause = node["cause"] or ""
    if cause in ("dynamic_shape", "requested", "repair", "island", "unused"):
        return (cause,)
    if cause == "precision":
        return (cause, node["reason"])
    words = " ".join([node["reason"], *node["backend_lines"]])
    for name in (*node["inputs"], *node["outputs"]):
        words = words.replace(f"'{name}'", "''")
    return (cause, node["op_type"], re.sub(r"0x[0-9a-f]+|\b\d+(\.\d+)?", "0", words))


def cpu_nodes_by_reason(report: Report) -> list[list[Node]]:
    groups: dict[tuple[str, ...], list[Node]] = {}
    for node in nodes_on(report, "cpu"):
        groups.setdefault(_reason_key(node), []).append(node)
    return list(groups.values())
