"""How the command and its page put an Outcome into words."""

from collections import Counter

from hexglass.running.wording import counted
from hexglass.tools.quantising.proof import Cost
from hexglass.tools.quantising.quantiser import Outcome, Tensor

_CULPRITS_SHOWN = 3
_BITS = {8: "8 bits", 16: "16 bits", 32: "floats"}


def describe_bits(tensor: Tensor) -> str:
    return _BITS[tensor.bits]


def describe_tensors(outcome: Outcome, *, of_weights: bool) -> str:
    counts = Counter(tensor.bits for tensor in outcome.tensors if (tensor.kind == "weights") == of_weights)
    return ", ".join(f"{counts[bits]} in {_BITS[bits]}" for bits in sorted(counts)) or "none"


def describe_cycles(outcome: Outcome) -> str:
    def cycles(cost: Cost) -> str:
        return f"{cost.cycles:,}" + (f" ({counted(cost.unpriced_ops, 'op')} unpriced)" if cost.unpriced_ops else "")

    if outcome.cost is None:
        return "not estimated" if outcome.was_interrupted else "the compiler makes no estimate here"
    in_floats = f", and {cycles(outcome.float_cost)} in floats" if outcome.float_cost else ""
    return f"{cycles(outcome.cost)}{in_floats}, as estimated for {outcome.cost.chip}"


def notes(outcome: Outcome) -> list[str]:
    found = []
    target = outcome.report["target"]["name"]
    if outcome.cost and outcome.cost.chip != target:
        found.append(f"The compiler makes no estimate for {target}, so {outcome.cost.chip} stands in.")
    if outcome.are_floats_faster:
        found.append(f"Floats are faster on {target}: quantise this model only to make it smaller.")
    if outcome.reaches_goal or outcome.was_interrupted:
        return found
    measured = [tensor for tensor in outcome.tensors if tensor.alone_db is not None]
    if culprits := sorted(measured, key=lambda tensor: tensor.alone_db or 0)[:_CULPRITS_SHOWN]:
        listed = ", ".join(
            f"{each.name!r} ({each.alone_db:.0f} dB alone, in {describe_bits(each)})" for each in culprits
        )
        found.append(f"Most harm is done by {listed}.")
    if min(each.sqnr_db for each in outcome.on_cpu) >= outcome.goal_db:
        found.append("The CPU reaches the goal, so `hexglass compare` on the written model finds where the NPU loses.")
    if outcome.ran_out_of_time:
        found.append("The search ran out of time; a larger --budget may find more.")
    return found


def verdict(outcome: Outcome) -> str:
    side, worst = outcome.worst
    if outcome.was_interrupted:
        return f"Interrupted: the best so far has {worst.sqnr_db:.1f} dB on the CPU, and has not run on the NPU."
    if outcome.reaches_goal:
        return f"Reaches {outcome.goal_db:g} dB, with {worst.sqnr_db:.1f} dB on unseen samples."
    missed = f"{outcome.goal_db:g} dB by {outcome.goal_db - worst.sqnr_db:.1f}"
    return f"FAILED: misses {missed}, in {worst.name!r} on the {side}."


def accuracy_rows(outcome: Outcome) -> list[tuple[str, str, str, str]]:
    if outcome.was_interrupted:
        return [(cpu.name, f"{cpu.sqnr_db:.1f}", "-", "-") for cpu in outcome.on_cpu]
    return [
        (cpu.name, f"{cpu.sqnr_db:.1f}", f"{npu.sqnr_db:.1f}", "-" if npu.cosine is None else f"{npu.cosine:.5f}")
        for cpu, npu in sorted(zip(outcome.on_cpu, outcome.on_npu, strict=True), key=lambda pair: pair[1].sqnr_db)
    ]
