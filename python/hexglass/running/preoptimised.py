"""One form of a model that both sides run unchanged, so that their nodes and values can be matched by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import onnxruntime as ort

from hexglass.base.files import scratch_folder
from hexglass.base.interrupts import interruptibly
from hexglass.errors import HexglassError, ort_message
from hexglass.model.loading import Model, all_graphs, load_model
from hexglass.model.values import value_infos, values_read, with_outputs
from hexglass.running.cpu import CpuSession
from hexglass.running.settings import LOG_ONLY_FATAL, session_options


@contextmanager
def preoptimised(model: Model) -> Iterator[Model]:
    """`model` after ONNX Runtime's inlining and basic optimisations, in run order, with every node named.

    Its weights lie in a temporary folder, so the proto is small to copy, and works only inside the `with` block.
    """
    with scratch_folder() as folder:
        path = Path(folder, "preoptimised.onnx")
        interruptibly(lambda: _save_optimised(model, path))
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
    options.log_severity_level = LOG_ONLY_FATAL
    try:
        # A session would save the model too, but only after wrapping float16 nodes in Casts for the CPU's sake.
        ort.ModelCompiler(
            options,
            model.proto.SerializeToString(),
            external_initializers_file_path="preoptimised.data",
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
