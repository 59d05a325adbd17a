"""What a trial starts from and ends with, and when two failures count as the same."""

import re
from dataclasses import dataclass, field
from enum import StrEnum

from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.running.agreement import Comparison
from hexglass.running.report import Node, Report

# Cropped to a few values, mere rounding can miss the SQNR too, but its error is far smaller than a fault's.
_LEAST_SHARE_OF_ERROR = 0.1
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|\[[-\d, ]*\]|0x[0-9a-f]+|(?<![A-Za-z\d])-?\d+""")


@dataclass(frozen=True)
class Case:
    model: Model
    sample: Sample


class Stage(StrEnum):
    CPU = "running on the CPU"
    COMPILE = "compiling for the NPU"
    RUN = "running on the NPU"


class Kind(StrEnum):
    COMPILE_FAILURE = "compile failure"
    RUN_ERROR = "run-time error"
    WRONG_RESULT = "wrong result"
    CRASH = "crash"
    HANG = "hang"


@dataclass(frozen=True)
class Failure:
    kind: Kind
    stage: Stage
    message: str
    complaints: tuple[str, ...] = ()
    """What the backend said, or the signal, without the names and sizes that change as the model shrinks."""
    wrong: tuple[Comparison, ...] = ()

    def repeats(self, original: "Failure") -> bool:
        """Of several complaints, the original's first is followed."""
        is_alike = (self.kind, self.stage) == (original.kind, original.stage)
        return is_alike and set(original.complaints[:1]) <= set(self.complaints)

    def is_as_wrong_as(self, original: "Failure") -> bool:
        """For two models with the same outputs: one of them has the same fault, with an error of like size."""
        return any(
            (ours.name, gist(ours.fault or "")) == (theirs.name, gist(theirs.fault or ""))
            and (ours.max_abs_error or 0) >= _LEAST_SHARE_OF_ERROR * (theirs.max_abs_error or 0)
            for ours in self.wrong
            for theirs in original.wrong
        )


@dataclass
class Outcome:
    """Filled in as a trial goes on, so that a crash leaves what was known by then."""

    stage: Stage = Stage.CPU
    expected: Sample = field(default_factory=dict)
    actual: Sample = field(default_factory=dict)
    report: Report | None = None
    failure: Failure | None = None
    run_seconds: float = 0
    """Of the fastest timed run."""
    obstacle: str | None = None
    """Why the trial says nothing about the NPU: the CPU refuses the model too, say."""


def gist(text: str) -> str:
    return _PARTICULARS.sub("#", text)


def uncompiled_nodes(report: Report | None) -> list[Node]:
    return [node for node in report["nodes"] if node["cause"] == "compile_failed"] if report else []


def compile_failure(message: str, report: Report | None) -> Failure:
    complaints = [gist("\n".join([node["op_type"], *node["backend_lines"]])) for node in uncompiled_nodes(report)]
    return Failure(Kind.COMPILE_FAILURE, Stage.COMPILE, message, tuple(complaints or [_evidence(message)]))


def run_error(message: str) -> Failure:
    return Failure(Kind.RUN_ERROR, Stage.RUN, message, (_evidence(message),))


def wrong_result(wrong: list[Comparison]) -> Failure:
    lines = [
        f"output {output.name!r} {output.tensor}: {output.fault}"
        + ("" if output.sqnr_db is None else f" ({output.sqnr_db:.1f} dB, max error {output.max_abs_error:.3g})")
        for output in wrong
    ]
    return Failure(Kind.WRONG_RESULT, Stage.RUN, "\n".join(lines), wrong=tuple(wrong))


def _evidence(message: str) -> str:
    """The first line lists the partition's nodes; the backend's words, if there are any, follow it."""
    summary, _, backend = message.partition("\n")
    return gist(backend or summary)
