"""The inputs that a model takes, and the sizes of their symbolic dimensions."""

import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

from hexglass.errors import HexglassError
from hexglass.model.loading import Model

Array = NDArray[Any]
Sample = dict[str, Array]
"""The inputs or the outputs of one run, by name."""
Shapes = dict[str, tuple[int, ...]]

_UNKNOWN_NAMES = ("?", "None", "-1")
# The commands hold several copies of each, and of all that follows from it.
_LARGEST_INPUT_GIB = 1


@dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None
    """None if even the rank is open. A dynamic dimension without a name is called `INPUT:AXIS`."""

    def __str__(self) -> str:
        return f"{self.name!r} {describe_tensor(self.dtype, self.shape)}"

    def convert(self, values: ArrayLike) -> Array:
        """`values` in this input's type. Floats may be rounded; any other change of value is refused."""
        given = np.asarray(values)
        if given.dtype == self.dtype or (self.dtype.kind == "O" and given.dtype.kind == "U"):
            return given.astype(self.dtype, order="C", copy=False)
        if given.dtype.kind not in "biuf" or self.dtype.kind == "O":
            raise HexglassError(f"input {self} was given values of type {given.dtype}")
        with np.errstate(all="ignore"):
            converted = given.astype(self.dtype, order="C")
            if given.dtype.kind == "f" and self.dtype.kind == "f":
                changed = np.isfinite(given) != np.isfinite(converted)
            else:
                changed = (converted.astype(given.dtype) != given) | ((converted < 0) != (given < 0))
        if changed.any():
            raise HexglassError(f"input {self} cannot hold the {given.dtype} value {given[changed].flat[0]}")
        return converted


def describe_tensor(dtype: np.dtype[Any], shape: Iterable[int | str] | None) -> str:
    return f"{dtype}[{'...' if shape is None else ','.join(map(str, shape))}]"


def model_inputs(model: Model) -> list[Input]:
    return list(map(_read_input, _fed_values(model)))


def _fed_values(model: Model) -> list[onnx.ValueInfoProto]:
    """The inputs that must be fed: those with no initialiser to fall back on."""
    initialised = {tensor.name for tensor in model.proto.graph.initializer}
    return [value for value in model.proto.graph.input if value.name not in initialised]


def _read_input(value: onnx.ValueInfoProto) -> Input:
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        raise HexglassError(f"input {value.name!r} is not a tensor, and only tensors can be fed")
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or f"{value.name}:{axis}"
        for axis, dim in enumerate(tensor.shape.dim)
    )
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return Input(value.name, dtype, shape if tensor.HasField("shape") else None)


def resolve_shapes(inputs: Sequence[Input], dims: Mapping[str, int], given: Mapping[str, Array]) -> Shapes:
    """Every input's shape, from `dims` and from the arrays `given`, which must fit the model and `dims`."""
    sizes = dict(dims)
    shapes = {spec.name: _fit(spec, given[spec.name], dims, sizes) for spec in inputs if spec.name in given}
    unsized: dict[str, None] = {}
    for spec in inputs:
        if spec.name in shapes:
            continue
        if spec.shape is None:
            raise HexglassError(f"the model does not give the rank of input {spec.name!r}; give values with --inputs")
        shape = _sized_shape(spec, sizes)
        unsized |= dict.fromkeys(_flag_name(spec, axis, dim) for axis, dim in enumerate(shape) if isinstance(dim, str))
        shapes[spec.name] = tuple(dim for dim in shape if isinstance(dim, int))
        _check_size(spec, shape)
    if unsized:
        raise HexglassError(f"random inputs need sizes; give {dim_flags(unsized)}, or --inputs")
    return shapes


def _check_size(spec: Input, shape: Sequence[int | str], source: str = "--dim") -> None:
    gibibytes = math.prod(dim for dim in shape if isinstance(dim, int)) * spec.dtype.itemsize / 2**30
    if gibibytes > _LARGEST_INPUT_GIB:
        cause = "the model" if spec.shape == tuple(shape) else source
        raise HexglassError(
            f"{cause} makes input {spec.name!r} {describe_tensor(spec.dtype, shape)}, "
            f"which is {gibibytes:,.1f} GiB; the limit is {_LARGEST_INPUT_GIB} GiB"
        )


def _flag_name(spec: Input, axis: int, dim: str) -> str:
    """A name that only says "unknown" may stand for a batch and a width alike, so each axis is asked for apart."""
    return f"{spec.name}:{axis}" if dim in _UNKNOWN_NAMES else dim


def dim_flags(names: Iterable[str]) -> str:
    return " ".join(f"--dim {shlex.quote(f'{name}=N')}" for name in names)


def check_dim_names(inputs: Sequence[Input], dims: Mapping[str, int]) -> None:
    symbolic = {
        f"{spec.name}:{axis}": dim
        for spec in inputs
        for axis, dim in enumerate(spec.shape or ())
        if isinstance(dim, str)
    }
    for name in dims:
        if name not in symbolic and name not in symbolic.values():
            known = ", ".join(map(repr, dict.fromkeys(symbolic.values())))
            hint = f"it has {known}" if known else "its input shapes are all fixed"
            raise HexglassError(f"the model has no dimension {name!r}; {hint}")


def _sized_shape(spec: Input, sizes: Mapping[str, int]) -> list[int | str]:
    return [
        dim if isinstance(dim, int) else sizes.get(f"{spec.name}:{axis}", sizes.get(dim, dim))
        for axis, dim in enumerate(spec.shape or ())
    ]


def _fit(spec: Input, array: Array, dims: Mapping[str, int], sizes: dict[str, int]) -> tuple[int, ...]:
    """Checks the shape of `array`, and adds to `sizes` the dimensions that it is the first to give.

    Dimensions of one name need not agree. ONNX Runtime does not ask that, and exporters call unrelated ones "?".
    """
    if spec.shape is None:
        _check_size(spec, array.shape, "this sample")
        return array.shape
    wanted = _sized_shape(spec, dims)
    if len(wanted) != array.ndim or any(
        isinstance(dim, int) and dim != size for dim, size in zip(wanted, array.shape, strict=True)
    ):
        known = "".join(f", {dim}={dims[dim]}" for dim in spec.shape if isinstance(dim, str) and dim in dims)
        raise HexglassError(f"wrong shape {list(array.shape)} for input {spec}{known}")
    _check_size(spec, array.shape, "this sample")
    for dim, size in zip(wanted, array.shape, strict=True):
        if isinstance(dim, str):
            sizes.setdefault(dim, size)
    return array.shape


def tensor_inputs(model: Model) -> list[Input]:
    """For a model that is not going to be fed, and so may take sequences and maps as well."""
    return [_read_input(value) for value in _fed_values(model) if value.type.tensor_type.elem_type]


def with_dims(model: Model, dims: Mapping[str, int]) -> Model:
    """A copy of `model` in whose inputs `dims` are fixed, and any other dimensions still open."""
    inputs = tensor_inputs(model)
    check_dim_names(inputs, dims)
    for spec in inputs if dims else ():
        _check_size(spec, _sized_shape(spec, dims))
    return with_input_shapes(model, {spec.name: _sized_shape(spec, dims) for spec in inputs if spec.shape})


def with_input_shapes(model: Model, shapes: Mapping[str, Sequence[int | str]]) -> Model:
    """A copy of `model` with fixed inputs. ONNX Runtime infers the other shapes from them."""
    proto = onnx.ModelProto()
    proto.CopyFrom(model.proto)
    for value in proto.graph.input:
        if value.name in shapes:
            value.type.CopyFrom(
                onnx.helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shapes[value.name])
            )
    return Model(proto, model.folder, model.files)
