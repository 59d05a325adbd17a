"""What every command starts from: a model with fixed input shapes, and samples that fit it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hexglass.errors import HexglassError
from hexglass.input_files import read_samples
from hexglass.models import Model
from hexglass.random_inputs import random_sample
from hexglass.signature import Sample, Shapes, check_dim_names, model_inputs, resolve_shapes, with_input_shapes


@dataclass(frozen=True)
class Workload:
    model: Model
    samples: list[Sample]


def prepare_workload(model: Model, dims: Mapping[str, int], input_paths: Sequence[Path] = ()) -> Workload:
    """With no `input_paths` there is one sample, of seeded random values."""
    inputs = model_inputs(model)
    check_dim_names(inputs, dims)
    if not input_paths:
        shapes = resolve_shapes(inputs, dims, {})
        return Workload(with_input_shapes(model, shapes), [random_sample(model, shapes)])

    found = [sourced for path in input_paths for sourced in read_samples(path, inputs)]
    common: Shapes = {}
    for source, sample in found:
        try:
            shapes = resolve_shapes(inputs, dims, sample)
        except HexglassError as error:
            raise HexglassError(f"{source}: {error}") from error
        for name, shape in shapes.items():
            if common.setdefault(name, shape) != shape:
                raise HexglassError(
                    f"{source}: input {name!r} has shape {list(shape)}, but {list(common[name])} in {found[0][0]}; "
                    "the NPU needs fixed shapes, so pad the samples or run them apart"
                )
    return Workload(with_input_shapes(model, common), [sample for _, sample in found])
