"""python -m bench.sweep.export [ROW ...]: makes the sweep's models and inputs. Needs the `export` extra."""

import warnings
from typing import Annotated

import numpy as np
import torch
import transformers
import typer

from bench.sweep.recipes import ocr, sound, text, vision
from bench.sweep.rows import Row, rows_named
from hexglass.model.loading import Model
from hexglass.model.signature import with_input_shapes
from hexglass.running.agreement import compare_outputs, min_sqnr_for
from hexglass.running.cpu import CpuSession

_RECIPES = vision.RECIPES | ocr.RECIPES | sound.RECIPES | text.RECIPES
# A provider that ignored the inputs must fail by a wide margin.
_MAX_SQNR_OF_OTHER_INPUTS = min_sqnr_for(quantised=False) - 10


def export(row: Row) -> None:
    torch.manual_seed(0)
    recipe = _RECIPES[row.name]()
    sample, cpu = recipe.sample(0), CpuSession(Model(recipe.model))
    outputs = compare_outputs([cpu.run(recipe.sample(1))], [cpu.run(sample)], _MAX_SQNR_OF_OTHER_INPUTS)
    if all(output.agrees for output in outputs):
        raise SystemExit(f"{row.name} would prove little, since other inputs give much the same outputs: {outputs}")
    model = with_input_shapes(Model(recipe.model), {name: array.shape for name, array in sample.items()})
    row.folder.mkdir(parents=True, exist_ok=True)
    np.savez(row.folder / "inputs.npz", allow_pickle=False, **sample)
    partial = row.folder / "model.partial"
    partial.write_bytes(model.proto.SerializeToString())
    partial.replace(row.folder / "model.onnx")
    changes = ", ".join(
        output.fault or "" if output.sqnr_db is None else f"{output.sqnr_db:.0f} dB" for output in outputs
    )
    print(f"{row.name}: {len(model.proto.graph.node)} nodes; with other inputs: {changes}", flush=True)


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Default: those that are not yet exported.")] = None,
) -> None:
    """Export the sweep's models, each with its inputs."""
    # Tracing warns that it fixes shapes, and transformers that it leaves layers out. Both are meant.
    warnings.simplefilter("ignore", torch.jit.TracerWarning)
    transformers.logging.set_verbosity_error()
    # Sums must not depend on the number of cores.
    torch.set_num_threads(1)
    for row in rows_named(names):
        if names or not (row.folder / "model.onnx").is_file():
            export(row)


if __name__ == "__main__":
    typer.run(main)
