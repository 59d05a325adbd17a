"""python -m bench.diagnoses [MODEL ...]: checks what `hexglass compare` finds, unaided, in real models."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import typer

from bench.models import flan_t5, minilm, minilm_a16w8
from hexglass.model.workload import Workload
from hexglass.running.agreement import default_min_sqnr
from hexglass.tools.comparing.analysis import CURE_SECONDS, analyse
from hexglass.tools.comparing.result import Kind, Result


@dataclass(frozen=True)
class Case:
    workload: Callable[[], Workload]
    is_as_expected: Callable[[Result], bool]
    reference: Callable[[], Workload] | None = None


def _blames_the_masks_scale(result: Result) -> bool:
    return result.kind is Kind.ABSURD_SCALE and "5.2e+33" in result.verdict and result.at_fault != "npu"


def _blames_nothing(result: Result) -> bool:
    return result.ok and result.blamed is None


_float_minilm = partial(minilm, tokens=24)
_minilm_with_float_min_mask = partial(minilm_a16w8, tokens=24, mend_mask=False)

CASES = {
    "flan-t5": Case(lambda: flan_t5(tokens=8, text="Translate to German: Hello"), _blames_nothing),
    "minilm": Case(_float_minilm, _blames_nothing),
    "minilm-mask": Case(_minilm_with_float_min_mask, _blames_the_masks_scale),
    "minilm-mask-reference": Case(_minilm_with_float_min_mask, _blames_the_masks_scale, _float_minilm),
    "minilm-a16w8": Case(partial(minilm_a16w8, tokens=24), _blames_nothing, _float_minilm),
    "minilm-int8": Case(partial(minilm, tokens=24, file="model_quantized.onnx"), _blames_nothing),
}


def main(
    models: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(CASES)}. Default: all.")] = None,
    cure_seconds: float = CURE_SECONDS,
) -> None:
    """Exits with 1 if a finding is not the expected one."""
    if unknown := set(models or ()) - CASES.keys():
        raise typer.BadParameter(f"no model {min(unknown)!r}; there are {', '.join(CASES)}")
    all_expected = True
    for name in models or CASES:
        case = CASES[name]
        workload = case.workload()
        float_model = case.reference().model if case.reference else None
        start = time.monotonic()
        min_sqnr = default_min_sqnr(workload.model)
        result = analyse(name, workload, {}, min_sqnr, float_model=float_model, cure_seconds=cure_seconds)
        is_expected = case.is_as_expected(result)
        all_expected &= is_expected
        print(f"{name}: {'as expected' if is_expected else 'NOT AS EXPECTED'}, in {time.monotonic() - start:.0f} s")
        for line in (result.verdict, *result.notes):
            print(f"  {line}")
        if result.cure:
            print(
                f"  Cured with {len(result.cure.cpu_nodes)} nodes on the CPU and {result.cure.partitions} partitions."
            )
    raise typer.Exit(0 if all_expected else 1)


if __name__ == "__main__":
    typer.run(main)
