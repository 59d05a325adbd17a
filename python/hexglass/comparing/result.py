"""What `hexglass compare` found, as plain data for the terminal, JSON and the page."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from hexglass.agreement import Comparison
from hexglass.report import Backend, Target


class Kind(StrEnum):
    OVERFLOW = "FP16 overflow"
    UNDERFLOW = "FP16 underflow"
    INTEGER_OVERFLOW = "integer overflow"
    WRONG_OP = "an op that is wrong in itself"
    DRIFT = "gradual drift"


@dataclass(frozen=True)
class NodeRow:
    """Errors are those of the node's worst output on its worst sample. An SQNR can be infinite, of either sign."""

    name: str
    op_type: str
    depth: int
    """The length of the longest path from an input."""
    placement: Literal["npu", "cpu"]
    fusion: str | None
    """The op that it is fused into. A fusion is judged as one, so only its last node has errors."""
    accumulated: Comparison | None
    """In a run of the whole model."""
    own: Comparison | None
    """When it is fed the CPU's inputs. None for a node on the CPU."""
    kind: Kind | None = None
    """Its own fault, if it has one."""
    reaches_outputs: bool | None = None
    """Whether that fault alone makes the model's outputs disagree. None if that was not tried."""


@dataclass(frozen=True)
class Histogram:
    """Both sides' finite values of one tensor, in the same bins."""

    node: str
    value: str
    edges: list[float]
    """One more than there are bins. Evenly spaced in asinh(x / c) for some c, so draw the bins equally wide."""
    cpu: list[int]
    npu: list[int]


@dataclass(frozen=True)
class Cure:
    """Nodes to keep on the CPU, with which the original model was run and seen to agree."""

    cpu_nodes: list[str]
    npu_node_count: int
    partitions: int
    outputs: list[Comparison]

    @property
    def option(self) -> str:
        return "cpu_nodes=" + ";".join(self.cpu_nodes)


@dataclass(frozen=True)
class Result:
    model: str
    backend: Backend
    target: Target
    samples: int
    min_sqnr_db: float
    partitions: int
    outputs: list[Comparison]
    """From an ordinary session of the original model."""
    verdict: str
    """One line."""
    kind: Kind | None
    blamed: str | None
    """The name of the first node that matters."""
    cure: Cure | None
    notes: list[str]
    """Sentences to show beside the verdict, such as why there is no cure."""
    nodes: list[NodeRow]
    """In order of depth."""
    histograms: list[Histogram]
    """For the suspect nodes, the blamed one first."""

    @property
    def ok(self) -> bool:
        return all(output.agrees for output in self.outputs)
