"""An explanation in words, for the terminal and the page alike."""

from hexglass.model.signature import dim_flags
from hexglass.running.wording import counted, describe_bytes
from hexglass.running.work import Work, describe_share
from hexglass.tools.explaining.explanation import Crossing, Explanation, Fused, Part, Reason, total_work

_OP_TYPES_SHOWN = 4


def verdict(explanation: Explanation) -> str:
    total = len(explanation.nodes)
    if unasked := explanation.unasked:
        count = sum(len(reason.nodes) for reason in unasked)
        share = describe_share(total_work(reason.work for reason in unasked), explanation.work)
        return f"{count} of {counted(total, 'node')} {'stays' if count == 1 else 'stay'} on the CPU, with {share}."
    if requested := sum(len(reason.nodes) for reason in explanation.reasons):
        return f"{total - requested} of {counted(total, 'node')} on the NPU; cpu_nodes asks for the rest on the CPU."
    if explanation.deferred:
        return "No node is refused, and the deferred ones are compiled for the NPU at each shape that a run brings."
    return f"Every node runs on the NPU, in {counted(len(explanation.partitions), 'partition')}."


def describe_deferred(explanation: Explanation) -> str:
    deferred = explanation.deferred
    regions = counted(len({node.verdict["region"] for node in deferred}), "region")
    share = describe_share(total_work(node.work for node in deferred), explanation.work)
    flags = dim_flags(explanation.open_dims) or "--inputs"
    return f"{counted(len(deferred), 'node')} in {regions}, with {share}. Give {flags} to see where they run."


def describe_work(work: Work) -> str:
    return f"{'at least ' if work.is_lower_bound else ''}{work.operations:,}"


def describe_group(reason: Reason, whole: Work) -> str:
    """Such as "3 nodes (2 Det, 1 TopK), 12% of the work"."""
    op_types = [f"{count} {op_type}" for op_type, count in reason.op_types.items()]
    shown = op_types[:_OP_TYPES_SHOWN] + ["..."] * (len(op_types) > _OP_TYPES_SHOWN)
    kinds = ", ".join(shown if len(shown) > 1 else reason.op_types)
    return f"{counted(len(reason.nodes), 'node')} ({kinds}), {describe_share(reason.work, whole)}"


def describe_fusion(fused: Fused) -> str:
    return f"{counted(sum(map(len, fused.instances)), 'node')} into {len(fused.instances)} {fused.op_type}"


def describe_partition(part: Part, whole: Work) -> str:
    return (
        f"{part.index}: {counted(len(part.nodes), 'node')} as {counted(part.qnn_ops, 'QNN op')}, "
        f"{describe_share(part.work, whole)}, "
        f"{describe_bytes(part.bytes('in'))} in, {describe_bytes(part.bytes('out'))} out"
    )


def describe_crossing(crossing: Crossing) -> str:
    route = f"{'from' if crossing.direction == 'in' else 'to'} {', '.join(crossing.peers)}"
    return f"{crossing.name!r} {crossing.tensor}, {describe_bytes(crossing.bytes)}, {route}"


def describe_traffic(explanation: Explanation) -> str:
    return f"Each run passes {describe_bytes(explanation.internal_bytes)} among partitions and CPU nodes."
