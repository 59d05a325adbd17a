"""The line that ends a comparison, and whose fault it names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hexglass.running.agreement import Comparison
from hexglass.tools.comparing.blame import Blame
from hexglass.tools.comparing.measuring import decibels
from hexglass.tools.comparing.quantiser.audit import Audit
from hexglass.tools.comparing.result import Culprit, Kind, ReferenceOutputs, max_steps

_REMEDIES = {
    Kind.ABSURD_SCALE: "An attention mask of float-min causes such a scale: set it to about -100, and quantise again.",
    Kind.SATURATED_SCALE: "Calibrate with inputs like these, and quantise again.",
}
_GENERAL_REMEDY = "Quantise again with 16 bits there, with a scale per channel for weights, or with that node left out."


@dataclass(frozen=True)
class Verdict:
    line: str
    at_fault: Culprit | None = None
    kind: Kind | None = None
    blamed: str | None = None
    notes: tuple[str, ...] = ()


def reach_verdict(
    outputs: Sequence[Comparison],
    blame: Blame | None,
    audit: Audit,
    reference: ReferenceOutputs | None,
    op_types: Mapping[str, str],
    min_sqnr: float,
) -> Verdict:
    """The quantiser's fault comes first: while it lasts, no provider can be right."""
    npu = None if _agree(outputs) else _npus_fault(outputs, blame)
    if audit.is_spoilt:
        return _quantisers_fault(audit, npu, reference, op_types)
    if npu and reference:
        sound = f"The fault is the NPU's: on the CPU, the model agrees with the reference ({_worst(reference.cpu)})."
        return Verdict(f"FAILED: {npu.line} {sound}", "npu", npu.kind, npu.blamed)
    if npu:
        return Verdict(f"FAILED: {npu.line}", "npu", npu.kind, npu.blamed)
    if reference and not _agree(reference.npu):
        return Verdict(
            f"FAILED: does not agree with the reference ({_worst(reference.npu)}). The fault is both the quantiser's "
            f"({_worst(reference.cpu)}) and the NPU's ({_worst(outputs)}): each is within the limit, but they add up.",
            "both",
            Kind.DRIFT,
        )
    agrees = f"Agrees with the CPU{' and the reference' if reference else ''} (SQNR of at least {min_sqnr:g} dB)."
    suspect = next((found for found in audit.findings if found.fault), None)
    if reference or suspect is None or suspect.fault is None:
        return Verdict(agrees)
    where = f"{suspect.fault.kind} at {suspect.node!r}: {suspect.fault.evidence}"
    return Verdict(f"{agrees} But both may be wrong, which --reference can tell: {where}.")


def _npus_fault(outputs: Sequence[Comparison], blame: Blame | None) -> Verdict:
    if blame:
        unit = blame.measurement.unit
        what = f"the end of a fused {unit.fusion}" if unit.fusion and not unit.is_quantised else unit.lead.op_type
        line = f"{blame.fault.kind} at {unit.name!r} ({what}): {blame.fault.evidence}."
        return Verdict(line, "npu", blame.fault.kind, unit.name)
    wrong = [output for output in outputs if not output.agrees]
    if all(max_steps(output) == 1 for output in wrong):
        return Verdict(
            f"output {wrong[0].name!r} does not agree ({wrong[0].fault}), but by one quantisation step at most. "
            "That is rounding, so no node is to blame."
        )
    return Verdict("the outputs are wrong only while no inner value is tapped, so no one node can be blamed.")


def _quantisers_fault(
    audit: Audit, npu: Verdict | None, reference: ReferenceOutputs | None, op_types: Mapping[str, str]
) -> Verdict:
    other = "the reference" if reference else "itself without the absurd scales"
    whose = f"The fault is the quantiser's: on the CPU too, the model differs from {other} ({_worst(audit.on_cpu)})."
    notes = [f"The NPU also differs from the CPU, which may pass once the model is mended: {npu.line}"] if npu else []
    if reference and _agree(reference.npu):
        notes.append(f"On the NPU, the model does agree with the reference ({_worst(reference.npu)}).")
    culprit: Culprit = "both" if npu else "quantiser"
    if audit.blamed is None or audit.blamed.fault is None:
        return Verdict(f"FAILED: no one node can be blamed. {whose}", culprit, notes=tuple(notes))
    node, fault = audit.blamed.node, audit.blamed.fault
    notes.append(f"No choice of cpu_nodes cures this. {_REMEDIES.get(fault.kind, _GENERAL_REMEDY)}")
    line = f"FAILED: {fault.kind} at {node!r} ({op_types[node]}): {fault.evidence}. {whose}"
    return Verdict(line, culprit, fault.kind, node, tuple(notes))


def _agree(outputs: Sequence[Comparison]) -> bool:
    return all(output.agrees for output in outputs)


def _worst(outputs: Sequence[Comparison]) -> str:
    worst = min(outputs, key=decibels)
    if worst.exact or worst.sqnr_db is None:
        return worst.fault or "exactly"
    return f"SQNR {worst.sqnr_db:.1f} dB"
