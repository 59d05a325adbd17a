"""The values by which a quantised model is judged."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.model.values import with_outputs
from hexglass.running.agreement import compare_outputs
from hexglass.tools.quantising.editing import MOVERS, GraphIndex

Ranges = Mapping[str, tuple[float, float]]
# With more between them, the smaller part of an output would lose three of its bits.
_WIDEST_RATIO = 8


@dataclass(frozen=True)
class Judged:
    """An output, or an input of a node. Quantising renames values, but no nodes."""

    label: str
    node: str | None = None
    position: int = 0

    def value_in(self, model: Model) -> str:
        nodes = (node for node in model.proto.graph.node if node.name == self.node)
        return next(nodes).input[self.position] if self.node else self.label


@dataclass(frozen=True)
class Accuracy:
    name: str
    sqnr_db: float
    """On the worst sample; minus infinity for another shape, or NaN."""
    cosine: float | None


def judged_values(index: GraphIndex, ranges: Ranges) -> tuple[list[Judged], set[str]]:
    """Also the nodes that stay in floats: those that put values of very different sizes into one output."""
    judged: list[Judged] = []
    left_out: set[str] = set()
    varying = index.varying()

    def size(name: str) -> float:
        return max(map(abs, ranges.get(name, (0, 0))))

    def add_parts(name: str, output: str, movers: list[str]) -> bool:
        node = index.producers.get(name)
        if node is None or node.op_type not in (*MOVERS, "Concat") or (movers and len(index.readers[name]) > 1):
            return False
        if node.op_type != "Concat":
            return add_parts(node.input[0], output, [*movers, node.name])
        sizes = [size(part) for part in node.input if size(part)]
        mixes = bool(sizes) and max(sizes) > _WIDEST_RATIO * min(sizes)
        nested = [add_parts(part, output, [*movers, node.name]) for part in node.input]
        if mixes or any(nested):
            left_out.update(movers, [node.name])
            for position, part in enumerate(node.input):
                if part in varying and not nested[position]:
                    judged.append(Judged(f"{output}: {part}", node.name, position))
        return mixes or any(nested)

    def add_floats_behind(name: str, output: str, seen: set[str]) -> None:
        node = index.producers.get(name)
        for position, operand in enumerate(node.input if node and name not in seen else ()):
            if node and operand in varying and index.is_float(operand):
                judged.append(Judged(f"{output}: {operand}", node.name, position))
            elif operand in varying:
                add_floats_behind(operand, output, seen)
        seen.add(name)

    for output in index.graph.output:
        # An index may flip on a near tie, so the scores behind it count.
        if not index.is_float(output.name):
            add_floats_behind(output.name, output.name, set())
        elif not add_parts(output.name, output.name, []):
            judged.append(Judged(output.name))
    return list(dict.fromkeys(judged)), left_out


class Judge:
    def __init__(self, judged: Sequence[Judged], model: Model) -> None:
        self._names = {each.label: each.value_in(model) for each in judged}
        self.model = with_outputs(model, self._names.values())

    def pick(self, results: Sample) -> Sample:
        return {label: results[name] for label, name in self._names.items()}


def accuracies(actual: Sequence[Sample], expected: Sequence[Sample]) -> list[Accuracy]:
    found = []
    for output in compare_outputs(actual, expected, -math.inf):
        unmeasured = math.inf if output.agrees else -math.inf
        found.append(Accuracy(output.name, unmeasured if output.sqnr_db is None else output.sqnr_db, output.cosine))
    return found


def noise_shares(actual: Sample, expected: Sample) -> list[float]:
    """The power of each value's error over its own, and at most 1."""
    return [float(np.power(10, -max(each.sqnr_db, 0) / 10)) for each in accuracies([actual], [expected])]
