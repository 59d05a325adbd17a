"""The JSON report that the plugin writes to `report_path`: the fields that Python reads."""

import json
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


class Node(TypedDict):
    name: str
    op_type: str
    placement: Literal["npu", "cpu"]
    partition: int | None
    cause: str | None
    reason: str
    remedy: str


class Op(TypedDict):
    type: str
    origin: list[str]


class Partition(TypedDict):
    index: int
    nodes: list[str]
    ops: list[Op]


class Report(TypedDict):
    hexglass_version: str
    backend: Backend
    target: Target
    nodes: list[Node]
    partitions: list[Partition]


def read_report(path: Path) -> Report:
    report: Report = json.loads(path.read_bytes())
    return report


def nodes_on(report: Report, placement: Literal["npu", "cpu"]) -> list[Node]:
    return [node for node in report["nodes"] if node["placement"] == placement]
