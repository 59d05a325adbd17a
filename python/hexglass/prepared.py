"""One form of a model that both sides run unchanged, so that their nodes and values can be matched by name."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import onnx
import onnxruntime as ort

from hexglass.errors import HexglassError, ort_message
from hexglass.execution import CpuSession, session_options
from hexglass.models import Model, all_graphs, load_model
from hexglass.signature import Sample

BATCH_BYTES = 256 * 2**20
"""The most that the values tapped in one run take, unless a single value is larger."""
_UNSIZED_VALUES_PER_BATCH = 64
_LOG_ONLY_FATAL = 4


@contextmanager
def prepared(model: Model) -> Iterator[Model]:
    """`model` after ONNX Runtime's inlining and basic optimisations, in run order, with every node named.

    Its weights lie in a temporary folder, so the proto is small to copy, and works only inside the `with` block.
    """
    with tempfile.TemporaryDirectory(prefix="hexglass-") as folder:
        path = Path(folder, "prepared.onnx")
        _save_optimised(model, path)
        saved = load_model(path)
        proto = onnx.shape_inference.infer_shapes(saved.proto)
        for graph in all_graphs(proto.graph):
            for node in graph.node:
                node.name = node.name or next(filter(None, node.output), "")
        yield Model(proto, saved.folder)


def _save_optimised(model: Model, path: Path) -> None:
    options = session_options(model)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = _LOG_ONLY_FATAL
    options.optimized_model_filepath = str(path)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "prepared.data")
    options.add_session_config_entry("session.disable_prepacking", "1")
    try:
        ort.InferenceSession(model.proto.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise HexglassError(f"ONNX Runtime cannot load the model: {' '.join(ort_message(error).split())}") from error


def unoptimised_options(model: Model, *, cpu_fallback: bool = True) -> ort.SessionOptions:
    """Session options under which a prepared model reaches the plugin as it is."""
    options = session_options(model, cpu_fallback=cpu_fallback)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def value_infos(model: Model) -> dict[str, onnx.ValueInfoProto]:
    """The main graph's values whose types are known."""
    graph = model.proto.graph
    return {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}


def with_outputs(model: Model, value_names: Iterable[str]) -> Model:
    """A copy of `model` that also returns these values of its main graph."""
    known = value_infos(model)
    present = {output.name for output in model.proto.graph.output}
    proto = onnx.ModelProto()
    proto.CopyFrom(model.proto)
    proto.graph.output.extend(
        known.get(name, onnx.ValueInfoProto(name=name)) for name in dict.fromkeys(value_names) if name not in present
    )
    return Model(proto, model.folder)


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
