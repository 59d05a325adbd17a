"""A whole comparison: run both sides, measure every node, blame one, and look for a cure."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext

from hexglass.agreement import compare_outputs
from hexglass.comparing.blame import Blame, find_blame, harm_db
from hexglass.comparing.cure import CureSearch
from hexglass.comparing.measuring import Measurement, Runs, Step, Survey
from hexglass.comparing.result import Histogram, NodeRow, Result
from hexglass.comparing.units import find_units
from hexglass.errors import NpuError
from hexglass.execution import CpuSession, compile_for_npu
from hexglass.prepared import BATCH_BYTES, prepared
from hexglass.report import Report, nodes_on
from hexglass.sessions import OptionValue
from hexglass.workload import Workload

CURE_SECONDS = 120.0
_HISTOGRAMS = 8


def analyse(
    title: str,
    workload: Workload,
    options: Mapping[str, OptionValue],
    min_sqnr: float,
    *,
    cure_seconds: float = CURE_SECONDS,
    max_bytes: int = BATCH_BYTES,
    step: Step = nullcontext,
) -> Result:
    runs, report = _run_both_sides(workload, options, min_sqnr, step)
    outputs = compare_outputs(runs.npu, runs.cpu, min_sqnr)
    # The user's report is to describe the user's model, not the last one tried.
    options = {key: value for key, value in options.items() if key != "report_path"}
    with ExitStack() as stack:
        with step("Preparing the model"):
            model = stack.enter_context(prepared(workload.model))
        survey = Survey(model, find_units(model, report), runs, options)
        survey.run(max_bytes, step)

    verdict, notes = f"Agrees with the CPU (SQNR of at least {min_sqnr:g} dB).", list(_survey_notes(survey))
    blame, cure = None, None
    if not all(output.agrees for output in outputs):
        blame = find_blame(survey.measurements, outputs, min_sqnr)
        verdict = _verdict(blame)
        search = CureSearch(workload.model, runs, options, report, step)
        search.run(survey.measurements, blame, cure_seconds)
        cure = search.best
        notes += _search_notes(search, cure_seconds)
    return Result(
        model=title,
        backend=report["backend"],
        target=report["target"],
        samples=len(runs.samples),
        min_sqnr_db=min_sqnr,
        partitions=len(report["partitions"]),
        outputs=outputs,
        verdict=verdict,
        kind=blame.fault.kind if blame else None,
        blamed=blame.measurement.unit.name if blame else None,
        cure=cure,
        notes=notes,
        nodes=sorted((row for m in survey.measurements for row in _rows(m, min_sqnr)), key=lambda row: row.depth),
        histograms=_suspects_histograms(survey.measurements, blame),
    )


def _run_both_sides(
    workload: Workload, options: Mapping[str, OptionValue], min_sqnr: float, step: Step
) -> tuple[Runs, Report]:
    with step("Running on the CPU"):
        expected = list(map(CpuSession(workload.model).run, workload.samples))
    with step("Compiling and running the model as it is"):
        npu = compile_for_npu(workload.model, options)
        if npu.report is None or not nodes_on(npu.report, "npu"):
            raise NpuError(
                "nothing ran on the NPU, and comparing the CPU with itself would mean nothing; "
                "`hexglass explain` says why"
            )
        return Runs(workload.samples, expected, list(map(npu.run, workload.samples)), min_sqnr), npu.report


def _verdict(blame: Blame | None) -> str:
    if blame is None:
        return "FAILED: the outputs are wrong only while no inner value is tapped, so no one node can be blamed."
    unit = blame.measurement.unit
    what = f"the end of a fused {unit.fusion}" if unit.fusion else unit.nodes[-1].op_type
    return f"FAILED: {blame.fault.kind} at {unit.name!r} ({what}): {blame.fault.evidence}."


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
    for node, depth in zip(unit.nodes[:-1], unit.depths, strict=False):
        yield NodeRow(node.name, node.op_type, depth, placement, unit.fusion, None, None)
    yield NodeRow(
        unit.name,
        unit.nodes[-1].op_type,
        unit.depths[-1],
        placement,
        unit.fusion,
        measurement.accumulated,
        measurement.own,
        measurement.fault.kind if measurement.fault else None,
        None if measurement.harm_db is None else measurement.harm_db < min_sqnr,
    )


def _suspects_histograms(measurements: Sequence[Measurement], blame: Blame | None) -> list[Histogram]:
    blamed = [blame.measurement] if blame else []
    others = sorted((m for m in measurements if m.fault and m not in blamed), key=harm_db)
    return [m.histogram for m in (*blamed, *others) if m.histogram][:_HISTOGRAMS]
