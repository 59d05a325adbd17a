"""Gets a model's inner values, in batches that bound the memory."""

import math
from collections.abc import Iterable, Iterator, Mapping

import onnx

from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.model.values import value_infos, with_outputs
from hexglass.running.cpu import CpuSession

BATCH_BYTES = 256 * 2**20
"""The most that the values tapped in one run take, unless a single value is larger."""
_UNSIZED_VALUES_PER_BATCH = 64


def batch_share(name: str, known: Mapping[str, onnx.ValueInfoProto], max_bytes: int) -> int:
    """The bytes of a value. One whose size only a run can tell counts as a fixed share of a batch."""
    tensor = known.get(name, onnx.ValueInfoProto()).type.tensor_type
    if not (tensor.elem_type and tensor.HasField("shape") and all(d.HasField("dim_value") for d in tensor.shape.dim)):
        return max_bytes // _UNSIZED_VALUES_PER_BATCH
    item_bytes = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize
    return math.prod(dim.dim_value for dim in tensor.shape.dim) * item_bytes


def value_batches(model: Model, value_names: Iterable[str], max_bytes: int = BATCH_BYTES) -> Iterator[list[str]]:
    """`value_names` in order, in groups of at most `max_bytes`."""
    known = value_infos(model)
    batch: list[str] = []
    total = 0
    for name in value_names:
        size = batch_share(name, known, max_bytes)
        if batch and total + size > max_bytes:
            yield batch
            batch, total = [], 0
        batch.append(name)
        total += size
    if batch:
        yield batch


def cpu_values(
    model: Model, value_names: Iterable[str], sample: Sample, max_bytes: int = BATCH_BYTES
) -> Iterator[Sample]:
    """The CPU's values by name, one run for each batch of at most `max_bytes`."""
    for batch in value_batches(model, value_names, max_bytes):
        values = CpuSession(with_outputs(model, batch)).run(sample)
        yield {name: values[name] for name in batch}
