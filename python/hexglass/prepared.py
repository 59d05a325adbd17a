"""One form of a model that both sides run unchanged, so that their nodes and values can be matched by name."""

import copy
import math
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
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
        _restore_expanded_ops(saved.proto.graph, model.proto.graph)
        proto = onnx.shape_inference.infer_shapes(saved.proto)
        for graph in all_graphs(proto.graph):
            _name_nodes(graph)
        ready = Model(proto, saved.folder)
        if ready.is_quantised:
            _complete_types(ready)
        yield ready


def _save_optimised(model: Model, path: Path) -> None:
    options = session_options(model)
    options.log_severity_level = _LOG_ONLY_FATAL
    try:
        # A session would save the model too, but only after wrapping float16 nodes in Casts for the CPU's sake.
        ort.ModelCompiler(
            options,
            model.proto.SerializeToString(),
            external_initializers_file_path="prepared.data",
            graph_optimization_level=ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
        ).compile_to_file(str(path))
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise HexglassError(f"ONNX Runtime cannot load the model: {' '.join(ort_message(error).split())}") from error


def _restore_expanded_ops(graph: onnx.GraphProto, original: onnx.GraphProto) -> None:
    """An op with no CPU kernel, such as HardSwish, is saved as its definition, but reaches the plugin whole."""
    available = {"", *(value.name for value in graph.input), *(tensor.name for tensor in graph.initializer)}
    available.update(name for node in graph.node for name in node.output)
    producers = {name: node for node in graph.node for name in node.output}
    for node in original.node:
        last = producers.get(node.output[0]) if len(node.output) == 1 else None
        if last is None or last.op_type == node.op_type or not onnx.defs.has(node.op_type, node.domain):
            continue
        schema = onnx.defs.get_schema(node.op_type, node.domain)
        is_function = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
        if is_function and available.issuperset(node.input):
            last.CopyFrom(node)
    needed = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(values_read(graph.node[index]))


def _complete_types(model: Model) -> None:
    """ONNX's inference stops at ONNX Runtime's own operators, such as QLinearAdd and the 16-bit QuantizeLinear."""
    graph, known = model.proto.graph, value_infos(model)
    untyped = {name for node in graph.node for name in node.output if name and name not in known}
    if not untyped:
        return
    for output in CpuSession(with_outputs(model, sorted(untyped))).session.get_outputs():
        if output.name in untyped and output.type.startswith("tensor("):
            element_type = onnx.TensorProto.DataType.Value(output.type.removeprefix("tensor(")[:-1].upper())
            # A scalar cannot be told from a tensor of unknown rank.
            graph.value_info.append(onnx.helper.make_tensor_value_info(output.name, element_type, output.shape or None))


def _name_nodes(graph: onnx.GraphProto) -> None:
    taken = {node.name for node in graph.node} | {""}
    for node in graph.node:
        if not node.name:
            node.name = next(filter(None, node.output), "")
            # ONNX Runtime refuses two nodes of one name.
            while node.name in taken:
                node.name += "_"
            taken.add(node.name)


def values_read(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and for If, Loop and Scan every name that their bodies use."""
    bodies = [body for attribute in node.attribute if attribute.HasField("g") for body in all_graphs(attribute.g)]
    inner = [name for body in bodies for step in body.node for name in step.input]
    returned = [output.name for body in bodies for output in body.output]
    return [name for name in dict.fromkeys((*node.input, *inner, *returned)) if name]


def unoptimised_options(model: Model, *, cpu_fallback: bool = True) -> ort.SessionOptions:
    """Session options under which a prepared model reaches the plugin as it is."""
    options = session_options(model, cpu_fallback=cpu_fallback)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def value_infos(model: Model) -> dict[str, onnx.ValueInfoProto]:
    """The main graph's values whose types are known."""
    graph = model.proto.graph
    return {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}


def constant_values(model: Model, names: Collection[str]) -> Sample:
    """Those of `names` that are initialisers."""
    # Reading external data puts it into the tensor, and the model must stay small.
    return {
        tensor.name: onnx.numpy_helper.to_array(copy.deepcopy(tensor), str(model.folder or ""))
        for tensor in model.proto.graph.initializer
        if tensor.name in names
    }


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
