"""What every command starts from: samples, and a model whose inputs have the sizes that all of them share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hexglass.errors import HexglassError
from hexglass.model.input_files import files_of_source, read_samples
from hexglass.model.loading import Model
from hexglass.model.random_inputs import random_sample
from hexglass.model.signature import Sample, check_dim_names, model_inputs, resolve_shapes, with_input_shapes


@dataclass(frozen=True)
class Workload:
    model: Model
    samples: list[Sample]
    sample_files: tuple[Path, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        """All that was read."""
        return (*self.model.files, *self.sample_files)

    def by_shape(self) -> list["Workload"]:
        """The samples in groups of the same shapes, each with the model fixed to them."""
        groups: dict[tuple[tuple[int, ...], ...], list[Sample]] = {}
        names = [spec.name for spec in model_inputs(self.model)]
        for sample in self.samples:
            groups.setdefault(tuple(sample[name].shape for name in names), []).append(sample)
        if len(groups) == 1:
            return [self]
        return [
            Workload(with_input_shapes(self.model, dict(zip(names, shapes, strict=True))), samples)
            for shapes, samples in groups.items()
        ]


def prepare_workload(model: Model, dims: Mapping[str, int], input_paths: Sequence[Path] = ()) -> Workload:
    """With no `input_paths` there is one sample, of seeded random values."""
    inputs = model_inputs(model)
    check_dim_names(inputs, dims)
    if not input_paths:
        shapes = resolve_shapes(inputs, dims, {})
        return Workload(with_input_shapes(model, shapes), [random_sample(model, shapes)])

    found = [sourced for path in input_paths for sourced in read_samples(path, inputs)]
    seen: dict[str, set[tuple[int, ...]]] = {}
    for source, sample in found:
        try:
            shapes = resolve_shapes(inputs, dims, sample)
        except HexglassError as error:
            raise HexglassError(f"{source}: {error}") from error
        for name, shape in shapes.items():
            seen.setdefault(name, set()).add(shape)
    common = {name: _common_shape(name, shapes) for name, shapes in seen.items() if len(set(map(len, shapes))) == 1}
    files = tuple(file for source in dict.fromkeys(source for source, _ in found) for file in files_of_source(source))
    return Workload(with_input_shapes(model, common), [sample for _, sample in found], files)


def for_reference(workload: Workload, reference: Model, *, is_random: bool) -> Workload:
    """A precompiled model does not show which values its inputs may take, but its original does."""
    ours, theirs = ({spec.name for spec in model_inputs(model)} for model in (workload.model, reference))
    if ours != theirs:
        raise HexglassError(f"only one of the model and its reference has the input {min(ours ^ theirs)!r}")
    try:
        shapes = resolve_shapes(model_inputs(reference), {}, workload.samples[0])
    except HexglassError as error:
        raise HexglassError(f"the reference does not fit the model: {error}") from error
    return Workload(workload.model, [random_sample(reference, shapes)]) if is_random else workload


def _common_shape(name: str, shapes: Iterable[tuple[int, ...]]) -> list[int | str]:
    extents = map(set, zip(*shapes, strict=True))
    return [sizes.pop() if len(sizes) == 1 else f"{name}:{axis}" for axis, sizes in enumerate(extents)]
