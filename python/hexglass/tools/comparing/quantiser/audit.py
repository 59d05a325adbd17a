"""Whether the quantiser has spoilt a model, and at which node."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.model.values import with_outputs
from hexglass.running.agreement import Comparison
from hexglass.running.cpu import CpuSession
from hexglass.running.taps import value_batches
from hexglass.tools.comparing.blame import NEGLIGIBLE_DB
from hexglass.tools.comparing.faults import Fault
from hexglass.tools.comparing.histograms import histogram
from hexglass.tools.comparing.measuring import Runs
from hexglass.tools.comparing.quantiser.forms import as_qdq, without_rounding
from hexglass.tools.comparing.quantiser.reference import SIDES, Finding, Reference
from hexglass.tools.comparing.quantiser.roundings import Rounding, counterparts, find_roundings
from hexglass.tools.comparing.quantiser.scales import is_absurd, is_plain_to_see, scale_fault, with_likely_activation
from hexglass.tools.comparing.result import Kind


@dataclass(frozen=True)
class Audit:
    findings: list[Finding] = field(default_factory=list)
    on_cpu: list[Comparison] = field(default_factory=list)
    """The model's outputs against the reference's. Without one, against its own with no absurd scale, if it has any."""
    blamed: Finding | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def is_spoilt(self) -> bool:
        return not all(output.agrees for output in self.on_cpu)


def audit_quantiser(model: Model, reference: Reference | None, runs: Runs, max_bytes: int) -> Audit:
    """`model` is preoptimised."""
    qdq = as_qdq(model)
    roundings = list(find_roundings(qdq))
    if reference is None:
        audit = _against_itself(qdq, roundings, runs, max_bytes)
        return audit if audit.is_spoilt else Audit(_plain_faults(qdq, roundings, runs.samples, max_bytes))

    on_cpu = reference.judge(runs.cpu)
    audit = _against(reference, on_cpu, qdq, roundings, runs.min_sqnr, max_bytes)
    if 2 * len(audit.findings) < len(roundings):
        audit.notes.append(
            f"Only {len(audit.findings)} of {len(roundings)} quantised tensors have a counterpart of the same name in "
            "the reference. Is it the model that was quantised?"
        )
        if audit.is_spoilt and (alone := _against_itself(qdq, roundings, runs, max_bytes)).blamed:
            return replace(alone, on_cpu=on_cpu, notes=audit.notes)
    return audit


def _against(
    reference: Reference,
    on_cpu: list[Comparison],
    qdq: Model,
    roundings: list[Rounding],
    min_sqnr: float,
    max_bytes: int,
) -> Audit:
    is_spoilt = Audit(on_cpu=on_cpu).is_spoilt
    findings = reference.findings(qdq, counterparts(roundings, qdq, reference.model), max_bytes, try_harm=is_spoilt)
    blamed = _blame(findings, min_sqnr) if is_spoilt else None
    for found in findings:
        if found is not blamed and found.harm_db is not None and not _matters(found, min_sqnr):
            found.fault = None
    return Audit(findings, on_cpu, blamed)


def _against_itself(qdq: Model, roundings: list[Rounding], runs: Runs, max_bytes: int) -> Audit:
    """No sound model has an absurd scale, so the model without those roundings can stand in for the float one."""
    absurd = [each for each in roundings if each.encoding and is_absurd(float(each.encoding.scale.max()))]
    if not absurd:
        return Audit()
    weights = {each.rounded for each in roundings if each.weights_step and is_absurd(each.weights_step)}
    stand_in = without_rounding(qdq, {each.rounded for each in absurd}, weights)
    mended = Reference(stand_in, qdq, runs.samples, runs.min_sqnr)
    audit = _against(mended, mended.judge(runs.cpu), qdq, absurd, runs.min_sqnr, max_bytes)
    # Large values with a scale to match are no fault.
    is_shown = any(found.fault and found.fault.kind is Kind.ABSURD_SCALE for found in audit.findings)
    return audit if is_shown else Audit()


def _plain_faults(qdq: Model, roundings: list[Rounding], samples: Sequence[Sample], max_bytes: int) -> list[Finding]:
    """Each value against what it was just before it was rounded."""
    static = {each.unrounded: (each.node, each.encoding) for each in roundings if each.unrounded and each.encoding}
    findings: dict[str, Finding] = {}
    for names in value_batches(qdq, static, max_bytes):
        for values in map(CpuSession(with_outputs(qdq, names)).run, samples):
            for name in names:
                node, encoding = static[name]
                exact = with_likely_activation(values[name], encoding)
                rounded = encoding.real(encoding.stored(exact))
                fault = scale_fault("its value", exact, rounded, float(encoding.scale.max()))
                if name not in findings and is_plain_to_see(fault, exact, rounded):
                    shown = histogram(node, name, exact, rounded, SIDES)
                    findings[name] = Finding(node, is_weight=False, fault=fault, histogram=shown)
    return [findings[name] for name in static if name in findings]


def _harm_db(found: Finding) -> float:
    return math.inf if found.harm_db is None else found.harm_db


def _matters(found: Finding, min_sqnr: float) -> bool:
    """Every rounding does some harm, so a scale is too coarse only if it spoils the outputs alone."""
    is_coarse = found.fault is None or found.fault.kind is Kind.COARSE_SCALE
    return _harm_db(found) < min_sqnr + (0 if is_coarse else NEGLIGIBLE_DB)


def _blame(findings: Sequence[Finding], min_sqnr: float) -> Finding | None:
    suspects = [found for found in findings if _matters(found, min_sqnr)]
    absurd = [found for found in suspects if found.fault and found.fault.kind is Kind.ABSURD_SCALE]
    spoilers = [found for found in suspects if _harm_db(found) < min_sqnr]
    if absurd or spoilers:
        return (absurd or spoilers)[0]
    worst = min(findings, key=_harm_db, default=None)
    if worst is None or worst.fault is None or _harm_db(worst) >= min_sqnr + NEGLIGIBLE_DB:
        return None
    if worst not in suspects:
        evidence = (
            f"no one rounding explains the result; they add up, and the costliest is here: {worst.fault.evidence}"
        )
        worst.fault = Fault(Kind.DRIFT, evidence)
    return worst
