"""The JSON report that the plugin writes to `report_path`: the fields that Python reads."""

import json
import re
from pathlib import Path
from typing import Literal, TypedDict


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


class Fusion(TypedDict):
    op_type: str
    id: int


class Node(TypedDict):
    name: str
    op_type: str
    graph: str
    inputs: list[str]
    outputs: list[str]
    placement: Literal["npu", "cpu"]
    partition: int | None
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
    estimate: Estimate | None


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


class Report(TypedDict):
    hexglass_version: str
    backend: Backend
    target: Target
    nodes: list[Node]
    partitions: list[Partition]
    binaries: list[Binary]


def read_report(path: Path) -> Report:
    report: Report = json.loads(path.read_bytes())
    return report


def nodes_on(report: Report, placement: Literal["npu", "cpu"]) -> list[Node]:
    return [node for node in report["nodes"] if node["placement"] == placement]


def _reason_key(node: Node) -> tuple[str, ...]:
    """Equal for nodes that are on the CPU for the same reason, whatever names and sizes that reason quotes."""
    cause = node["cause"] or ""
    if cause in ("dynamic_shape", "requested", "island", "unused"):
        return (cause,)
    words = " ".join([node["reason"], *node["backend_lines"]])
    for name in (*node["inputs"], *node["outputs"]):
        words = words.replace(f"'{name}'", "''")
    return (cause, node["op_type"], re.sub(r"0x[0-9a-f]+|\b\d+(\.\d+)?", "0", words))


def cpu_nodes_by_reason(report: Report) -> list[list[Node]]:
    groups: dict[tuple[str, ...], list[Node]] = {}
    for node in nodes_on(report, "cpu"):
        groups.setdefault(_reason_key(node), []).append(node)
    return list(groups.values())
