"""Seeded random inputs that are valid for the model: indices within their tables, masks of 0 and 1, and so on."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from hexglass.errors import HexglassError
from hexglass.model.input_uses import Use, UseFinder
from hexglass.model.loading import Model
from hexglass.model.signature import Array, Input, Sample, Shapes, model_inputs, resolve_shapes, with_input_shapes

# Integers of unknown meaning are mostly counts and lengths, for which small positive values are safe.
_LARGEST_COUNT = 9
_FLOAT_SPAN = 2.0


def random_sample(model: Model, shapes: Shapes, given: Sample | None = None, seed: int = 0) -> Sample:
    """Values for all inputs of `model`: those `given`, and random ones of `shapes` for the rest."""
    sample = dict(given or {})
    missing = [spec for spec in model_inputs(model) if spec.name not in sample]
    if missing:
        finder = UseFinder(with_input_shapes(model, shapes))
        generator = np.random.default_rng(seed)
        uses = {spec.name: finder.use_of(spec.name, is_float=spec.dtype.kind == "f") for spec in model_inputs(model)}
        agreeing = _decoder_inputs(uses, shapes)
        for spec in missing:
            values = (
                agreeing[spec.name]
                if spec.name in agreeing
                else _draw(spec, shapes[spec.name], uses[spec.name], generator)
            )
            sample[spec.name] = np.asarray(values).astype(spec.dtype)
    return sample


def _decoder_inputs(uses: Mapping[str, Use], shapes: Shapes) -> Sample:
    """Masks, lengths and positions that agree with a cache, in which every row that the mask covers is filled."""
    roles = {
        name: use.in_decoder or ("mask" if use.is_mask and not use.is_index else None) for name, use in uses.items()
    }
    caches = [
        shapes[name][-2] for name, role in roles.items() if role in ("cache", "fixed_cache") and len(shapes[name]) >= 4
    ]
    if not caches:
        return {}
    masks = [shapes[name][-1] for name, role in roles.items() if role == "mask" and len(shapes[name]) == 2]
    news = (
        shapes[name][1] for name, role in roles.items() if role in (None, "positions") and len(shapes[name]) in (2, 3)
    )
    tokens = next(news, 1)
    total = masks[0] if masks else caches[0] + tokens * ("fixed_cache" not in roles.values())
    values = {"mask": 1, "last_key": total - 1, "key_count": total}
    found = {name: np.full(shapes[name], values[role]) for name, role in roles.items() if role in values}
    for name, role in roles.items():
        if role == "positions" and shapes[name]:
            first = max(total - tokens, 0)
            found[name] = np.broadcast_to(np.arange(first, first + shapes[name][-1]), shapes[name]).copy()
    return found


def _draw(spec: Input, shape: tuple[int, ...], use: Use, generator: np.random.Generator) -> Array:
    if use.layout_of:
        raise _cannot_invent(spec, f"it sets the shape or axes of a {use.layout_of}")
    if spec.dtype.kind == "O":
        raise _cannot_invent(spec, "it holds text")
    if spec.dtype.kind == "b":
        flags = np.asarray(generator.random(shape) < 0.5)
        np.atleast_1d(flags)[..., :1] = True
        return flags
    if use.is_mask and not use.is_index and use.low <= 0:
        return _padding_mask(shape, generator)
    low, high = _integer_range(spec, use) if spec.dtype.kind in "iu" or use.is_index else (use.low, use.high)
    if low > high:
        raise _cannot_invent(spec, "no value suits all the nodes that read it")
    if isinstance(low, int) and isinstance(high, int):
        return generator.integers(low, high, shape, endpoint=True)
    if math.isinf(low):
        return generator.standard_normal(shape)
    return generator.uniform(low, min(high, max(low, 0) + _FLOAT_SPAN), shape)


def _integer_range(spec: Input, use: Use) -> tuple[int, int]:
    limits = np.iinfo(spec.dtype if spec.dtype.kind in "iu" else np.dtype(np.int32))
    # Narrow integers are pixels or quantised values, which fill their type.
    if use.is_index or limits.bits <= 16:
        return math.ceil(max(use.low, limits.min)), math.floor(min(use.high, limits.max))
    high = math.floor(min(use.high, max(use.low, 1) + _LARGEST_COUNT - 1))
    return math.ceil(max(use.low, min(high, 1))), high


def _padding_mask(shape: tuple[int, ...], generator: np.random.Generator) -> Array:
    """Each row is ones for at least half its length, then zeros."""
    if not shape:
        return np.ones(shape)
    lengths = generator.integers(math.ceil(shape[-1] / 2), shape[-1], (*shape[:-1], 1), endpoint=True)
    return np.arange(shape[-1]) < lengths


def _cannot_invent(spec: Input, reason: str) -> HexglassError:
    return HexglassError(f"cannot make random values for input {spec}: {reason}; give them with --inputs")


def complete_sample(model: Model, inputs: Mapping[str, ArrayLike]) -> Sample:
    specs = {spec.name: spec for spec in model_inputs(model)}
    assert inputs.keys() <= specs.keys(), f"inputs {list(inputs)} were given, but the model takes {list(specs)}"
    given = {name: specs[name].convert(values) for name, values in inputs.items()}
    return random_sample(model, resolve_shapes(list(specs.values()), {}, given), given)
