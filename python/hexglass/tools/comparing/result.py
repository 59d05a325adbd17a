"""What `hexglass compare` found, as plain data for the terminal, JSON and the page."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from hexglass.running.agreement import Comparison
from hexglass.running.report import Backend, Placement, Target


class Kind(StrEnum):
    OVERFLOW = "FP16 overflow"
    UNDERFLOW = "FP16 underflow"
    INTEGER_OVERFLOW = "integer overflow"
    WRONG_OP = "an op that is wrong in itself"
    DRIFT = "gradual drift"
    ABSURD_SCALE = "absurd scale"
    SATURATED_SCALE = "saturated scale"
    COARSE_SCALE = "coarse scale"


Culprit = Literal["npu", "quantiser", "both"]


@dataclass(frozen=True, kw_only=True)
class StepComparison(Comparison):
    max_steps: float
    """The largest error, in quantisation steps."""


def max_steps(comparison: Comparison | None) -> float | None:
    return comparison.max_steps if isinstance(comparison, StepComparison) else None


def describe_steps(steps: float) -> str:
    return f"{steps:,.0f}" if steps >= 10 else f"{steps:.2g}"


@dataclass(frozen=True)
class NodeRow:
    """Errors are those of the node's worst output on its worst sample. An SQNR can be infinite, of either sign."""

    name: str
    op_type: str
    depth: int
    """The length of the longest path from an input."""
    placement: Placement
    fusion: str | None
    """The op that it is fused into. A fusion is judged as one, so only one of its nodes has errors."""
    accumulated: Comparison | None
    """In a run of the whole model."""
    own: Comparison | None
    """When it is fed the CPU's inputs. None for a node on the CPU."""
    kind: Kind | None = None
    """Its own fault, if it has one."""
    reaches_outputs: bool | None = None
    """Whether that fault alone makes the model's outputs disagree. None if that was not tried."""
    reference: Comparison | None = None
    """The value that it rounds, on the CPU, against the float model's."""


@dataclass(frozen=True)
class Histogram:
    """Both sides' finite values of one tensor, in the same bins."""

    node: str
    value: str
    edges: list[float]
    """One more than there are bins. Evenly spaced in asinh(x / c) for some c, so draw the bins equally wide."""
    cpu: list[int]
    npu: list[int]
    sides: tuple[str, str] = ("CPU", "NPU")
    """What `cpu` and `npu` count."""


@dataclass(frozen=True)
class ReferenceOutputs:
    """A quantised model's outputs against those of the float model that it was made from."""

    cpu: list[Comparison]
    npu: list[Comparison]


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
    at_fault: Culprit | None = None
    reference: ReferenceOutputs | None = None

    @property
    def has_steps(self) -> bool:
        return any(max_steps(node.accumulated) is not None for node in self.nodes)

    @property
    def ok(self) -> bool:
        return self.at_fault is None and all(output.agrees for output in self.outputs)
