"""A whole comparison: run both sides, measure every node, blame one, and look for a cure."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace

from hexglass.base.progress import Step
from hexglass.errors import HexglassError, NpuError
from hexglass.model.loading import Model
from hexglass.model.workload import Workload
from hexglass.running.agreement import Comparison, judge_outputs
from hexglass.running.cpu import CpuSession
from hexglass.running.default_session import default_session_note
from hexglass.running.npu import UNCHECKED, compile_for_npu
from hexglass.running.preoptimised import preoptimised
from hexglass.running.report import Report, nodes_on
from hexglass.running.taps import BATCH_BYTES
from hexglass.sessions import OptionValue
from hexglass.tools.comparing.blame import Blame, find_blame, harm_db
from hexglass.tools.comparing.cure import CureSearch
from hexglass.tools.comparing.measuring import Measurement, Runs, Survey
from hexglass.tools.comparing.quantiser.audit import Audit, audit_quantiser
from hexglass.tools.comparing.quantiser.reference import Reference
from hexglass.tools.comparing.result import Histogram, NodeRow, ReferenceOutputs, Result, StepComparison, max_steps
from hexglass.tools.comparing.steps import Yardstick
from hexglass.tools.comparing.units import find_units
from hexglass.tools.comparing.verdicts import reach_verdict

CURE_SECONDS = 120.0
_HISTOGRAMS = 8


def analyse(
    title: str,
    workload: Workload,
    options: Mapping[str, OptionValue],
    min_sqnr: float,
    *,
    float_model: Model | None = None,
    cure_seconds: float = CURE_SECONDS,
    max_bytes: int = BATCH_BYTES,
    step: Step = nullcontext,
) -> Result:
    """`float_model` is the one from which a quantised model was made."""
    if float_model and (float_model.is_quantised or not workload.model.is_quantised):
        raise HexglassError("--reference takes the float model from which MODEL was quantised")
    options = {**UNCHECKED, **options}
    runs, report = _run_both_sides(workload, options, min_sqnr, step)
    # The user's report is to describe the user's model, not the last one tried.
    options = {key: value for key, value in options.items() if key != "report_path"}
    audit, reference, against_reference = Audit(), None, None
    with ExitStack() as stack:
        with step("Preparing the model"):
            model = stack.enter_context(preoptimised(workload.model))
        if model.is_quantised or float_model:
            with step("Checking the quantiser's scales"):
                if float_model:
                    reference = Reference(float_model, model, runs.samples, min_sqnr)
                    against_reference = ReferenceOutputs(reference.judge(runs.cpu), reference.judge(runs.npu))
                audit = audit_quantiser(model, reference, runs, max_bytes)
        survey = Survey(model, find_units(model, report), runs, options)
        survey.run(max_bytes, step)

    outputs = [
        _with_steps(output, runs, survey.yardstick)
        for output in judge_outputs(workload.model, runs.npu, runs.cpu, min_sqnr)
    ]
    notes = [*_survey_notes(survey), *audit.notes]
    blame, cure = None, None
    if not all(output.agrees for output in outputs):
        blame = find_blame(survey.measurements, outputs, min_sqnr)
        if not audit.is_spoilt:
            search = CureSearch(workload.model, runs, options, report, step)
            search.run(survey.measurements, blame, cure_seconds)
            cure = search.best
            notes += _search_notes(search, cure_seconds)
        notes.append(default_session_note(workload, options, step))
    rows = {row.name: row for m in survey.measurements for row in _rows(m, min_sqnr)}
    _add_findings(rows, audit, min_sqnr, has_reference=reference is not None)
    op_types = {name: row.op_type for name, row in rows.items()}
    verdict = reach_verdict(outputs, blame, audit, against_reference, op_types, min_sqnr)
    return Result(
        model=title,
        backend=report["backend"],
        target=report["target"],
        samples=len(runs.samples),
        min_sqnr_db=min_sqnr,
        partitions=len(report["partitions"]),
        outputs=outputs,
        verdict=verdict.line,
        kind=verdict.kind,
        blamed=verdict.blamed,
        cure=cure,
        notes=[*notes, *verdict.notes],
        nodes=sorted(rows.values(), key=lambda row: row.depth),
        histograms=_suspects_histograms(survey.measurements, blame, audit),
        at_fault=verdict.at_fault,
        reference=against_reference,
    )


def _run_both_sides(
    workload: Workload, options: Mapping[str, OptionValue], min_sqnr: float, step: Step
) -> tuple[Runs, Report]:
    with step("Running on the CPU"):
        expected = list(map(CpuSession(workload.model).run, workload.samples))
    with step("Compiling and running the model as it is"):
        npu = compile_for_npu(workload.model, options)
        actual = list(map(npu.run, workload.samples))
        if npu.report is None or not nodes_on(npu.report, "npu"):
            raise NpuError(
                "nothing ran on the NPU, and comparing the CPU with itself would mean nothing; "
                "`hexglass explain` says why"
            )
        return Runs(workload.samples, expected, actual, min_sqnr), npu.report


def _with_steps(output: Comparison, runs: Runs, yardstick: Yardstick) -> Comparison:
    """Whether it agrees stays as for every other command."""
    name = output.name
    if name not in yardstick.encodings:
        return output
    errors = (yardstick.compare(name, npu[name], cpu[name], 0) for npu, cpu in zip(runs.npu, runs.cpu, strict=True))
    steps = [count for count in map(max_steps, errors) if count is not None]
    return StepComparison(**vars(output), max_steps=max(steps)) if len(steps) == len(runs.npu) else output


def _survey_notes(survey: Survey) -> Iterator[str]:
    if gap := survey.twin_gap:
        size = gap.fault if gap.sqnr_db is None else f"SQNR {gap.sqnr_db:.1f} dB"
        yield (
            f"Tapping inner values changes what the compiler does: output {gap.name!r} differs from the untapped "
            f"model's ({size}). Accumulated errors are those of the tapped model."
        )
    if unmeasured := [m.unit.name for m in survey.measurements if m.unit.npu_names and m.own is None]:
        more = f" and {len(unmeasured) - 1} more" if len(unmeasured) > 1 else ""
        yield f"No own error for {unmeasured[0]!r}{more}: it could not be run alone on the NPU."


def _search_notes(search: CureSearch, seconds: float) -> Iterator[str]:
    if search.best is not None:
        if search.ran_out_of_time:
            yield f"The search stopped after {seconds:g} s; a larger --cure-seconds may find a smaller cure."
        return
    if search.ran_out_of_time:
        yield f"No cure was found in {seconds:g} s; --cure-seconds allows more."
    else:
        yield "No cure was found that leaves any node on the NPU."
    if search.obstacle:
        yield f"Some cures could not be tried: {search.obstacle}"


def _rows(measurement: Measurement, min_sqnr: float) -> Iterator[NodeRow]:
    unit = measurement.unit
    placement = unit.reported[0]["placement"] if unit.reported else "cpu"
    for node, depth in zip(unit.nodes, unit.depths, strict=True):
        row = NodeRow(node.name, node.op_type, depth, placement, unit.fusion, None, None)
        if node.name == unit.name:
            row = replace(
                row,
                accumulated=measurement.accumulated,
                own=measurement.own,
                kind=measurement.fault.kind if measurement.fault else None,
                reaches_outputs=None if measurement.harm_db is None else measurement.harm_db < min_sqnr,
            )
        yield row


def _add_findings(rows: dict[str, NodeRow], audit: Audit, min_sqnr: float, *, has_reference: bool) -> None:
    """The side that the verdict names has the last word on a node's fault."""
    for found in sorted(audit.findings, key=lambda found: found is audit.blamed):
        row = rows[found.node]
        if has_reference and not found.is_weight:
            row = replace(row, reference=found.accumulated)
        if found.fault and (audit.is_spoilt or row.kind is None):
            reaches_outputs = None if found.harm_db is None else found.harm_db < min_sqnr
            row = replace(row, kind=found.fault.kind, reaches_outputs=reaches_outputs)
        rows[found.node] = row


def _suspects_histograms(measurements: Sequence[Measurement], blame: Blame | None, audit: Audit) -> list[Histogram]:
    blamed = [blame.measurement] if blame else []
    others = sorted((m for m in measurements if m.fault and m not in blamed), key=harm_db)
    npus = [m.histogram for m in (*blamed, *others)]
    faulty = sorted((found for found in audit.findings if found.fault), key=lambda found: found is not audit.blamed)
    quantisers = [found.histogram for found in faulty]
    ordered = [*npus, *quantisers] if blame and not audit.is_spoilt else [*quantisers, *npus]
    return list(filter(None, ordered))[:_HISTOGRAMS]
