"""`hexglass explain`: where does each node run, and why?"""

from dataclasses import asdict

import typer

from hexglass.cli import destinations, flags
from hexglass.cli.output import (
    FINE,
    MODEL_HAS_PROBLEM,
    command_work,
    print_json,
    print_line,
    print_rows,
    print_verdict,
    print_written,
)
from hexglass.cli.progress import progress
from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.pages import PAGE, write_explain_page
from hexglass.running.wording import counted, describe_sample, describe_session, some_names
from hexglass.running.work import MEASURE
from hexglass.tools.explaining import phrases
from hexglass.tools.explaining.explanation import Explanation, Part, explain_model

_CROSSINGS_SHOWN = 4
_GROUPS_SHOWN = 10


def explain(
    model: flags.ModelLocation,
    soc: flags.Soc = None,
    dims: flags.Dims = None,
    inputs: flags.Inputs = None,
    options: flags.Options = None,
    html: flags.Html = None,
    as_json: flags.Json = False,
) -> None:
    """Say where each node runs, and why."""
    with command_work(as_json), destinations.provider_options(soc, options) as provider_options:
        workload = flags.load_without_running(model, dims, inputs)
        destinations.check_outputs(workload.files, provider_options, (html, PAGE))
        cases: list[tuple[Model, Sample | None]] = [(group.model, group.samples[0]) for group in workload.by_shape()]
        cases = cases or [(workload.model, None)]
        with progress("Compiling for the NPU"):
            explanations = [explain_model(sized, provider_options, sample) for sized, sample in cases]
        if html:
            write_explain_page(model, explanations[0], html)
    written = destinations.written(provider_options, html)
    is_fine = not any(explanation.unasked for explanation in explanations)
    if as_json:
        first, *others = (_document(model, explanation) for explanation in explanations)
        print_json({**first, "ok": is_fine, "other_shapes": others, "written": list(map(str, written))})
    else:
        for (_, sample), explanation in zip(cases, explanations, strict=True):
            _print_summary(model, explanation, sample)
            _print_reasons(explanation)
            _print_fusions(explanation)
            _print_partitions(explanation)
            print_written(written if explanation is explanations[-1] else [])
            print_verdict(phrases.verdict(explanation), not explanation.unasked)
    raise typer.Exit(FINE if is_fine else MODEL_HAS_PROBLEM)


def _document(model: str, explanation: Explanation) -> dict[str, object]:
    return {
        "ok": not explanation.unasked,
        "verdict": phrases.verdict(explanation),
        "model": model,
        "backend": explanation.report["backend"],
        "target": explanation.report["target"],
        "open_dims": explanation.open_dims,
        "work": asdict(explanation.work),
        "reasons": list(map(asdict, explanation.reasons)),
        "fusions": list(map(asdict, explanation.fusions)),
        "partitions": list(map(asdict, explanation.partitions)),
        "internal_bytes": explanation.internal_bytes,
        "nodes": [{**node.verdict, "depth": node.depth, "work": asdict(node.work)} for node in explanation.nodes],
    }


def _print_summary(model: str, explanation: Explanation, sample: Sample | None) -> None:
    print_rows(
        [
            ("Model", model),
            *([("Inputs", describe_sample(sample))] if sample else []),
            *describe_session(explanation.report),
            ("Work", f"{phrases.describe_work(explanation.work)} ({MEASURE})"),
        ]
    )
    if explanation.deferred:
        _print_heading("Deferred")
        print_line(f"  {phrases.describe_deferred(explanation)}")


def _print_heading(title: str) -> None:
    print_line()
    print_line(title, "bold")


def _print_reasons(explanation: Explanation) -> None:
    if explanation.reasons:
        _print_heading("On the CPU, costliest first")
    for reason in explanation.reasons[:_GROUPS_SHOWN]:
        print_line(f"  {phrases.describe_group(reason, explanation.work)}")
        print_line(f"    {reason.nodes[0]!r}: {reason.reason}")
        for line in reason.backend_lines:
            print_line(f"    backend: {line}")
        if reason.nodes[1:]:
            print_line(f"    Likewise {some_names(reason.nodes[1:])}")
        if reason.remedy:
            print_line(f"    {reason.remedy}", "bold")
    if others := explanation.reasons[_GROUPS_SHOWN:]:
        print_line(f"  and {counted(len(others), 'other reason')}, which --json and --html list")


def _print_fusions(explanation: Explanation) -> None:
    if explanation.fusions:
        _print_heading("Fused")
    for fused in explanation.fusions:
        example = ", the first" if fused.instances[1:] else ""
        print_line(f"  {phrases.describe_fusion(fused)}{example}: {some_names(fused.instances[0])}")


def _print_partitions(explanation: Explanation) -> None:
    if explanation.partitions:
        _print_heading("Partitions")
    largest = sorted(explanation.partitions, key=lambda part: part.work.operations, reverse=True)
    for part in sorted(largest[:_GROUPS_SHOWN], key=lambda part: part.index):
        print_line(f"  {phrases.describe_partition(part, explanation.work)}")
        _print_crossings(part)
    if others := largest[_GROUPS_SHOWN:]:
        print_line(f"  and {counted(len(others), 'smaller partition')}")
    if explanation.internal_bytes:
        print_line(f"  {phrases.describe_traffic(explanation)}")


def _print_crossings(part: Part) -> None:
    largest = sorted(part.crossings, key=lambda crossing: crossing.bytes, reverse=True)
    for crossing in largest[:_CROSSINGS_SHOWN]:
        print_line(f"    {phrases.describe_crossing(crossing)}")
    if others := largest[_CROSSINGS_SHOWN:]:
        print_line(f"    and {counted(len(others), 'other value')}")
