"""What FP16 alone costs a model: its form for the CPU in which each node is exact, and each tensor is rounded."""

import tempfile

import onnx
import onnxruntime as ort
from onnx import TensorProto, helper

from hexglass.model.loading import Model

_FP16_MAX = 65504.0


def with_fp16_tensors(model: Model) -> Model:
    """Inputs, weights and results are rounded where a node reads them. Beyond FP16's range they saturate."""
    proto = onnx.shape_inference.infer_shapes(_as_providers_see_it(model))
    graph = proto.graph
    values = (*graph.input, *graph.value_info, *graph.output)
    unrounded = {value.name for value in values if value.type.tensor_type.elem_type == TensorProto.FLOAT}
    unrounded |= {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}
    nodes, rounded = [], {}
    for node in graph.node:
        # Resize's scales are settings, and one that is rounded can change a size.
        for index, name in enumerate(node.input[:1] if node.op_type == "Resize" else node.input):
            if name in unrounded:
                unrounded.remove(name)
                nodes += _rounding(name)
                rounded[name] = nodes[-1].output[0]
            node.input[index] = rounded.get(name, name)
        nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
    for name, limit in (("fp16:lowest", -_FP16_MAX), ("fp16:highest", _FP16_MAX)):
        graph.initializer.append(helper.make_tensor(name, TensorProto.FLOAT, [], [limit]))
    return Model(proto)


def _as_providers_see_it(model: Model) -> onnx.ModelProto:
    """With constants worked out and batch norms folded, in float32."""
    with tempfile.TemporaryDirectory(prefix="hexglass-sweep-") as scratch:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = f"{scratch}/model.onnx"
        ort.InferenceSession(model.proto.SerializeToString(), options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


def _rounding(name: str) -> list[onnx.NodeProto]:
    return [
        helper.make_node("Clip", [name, "fp16:lowest", "fp16:highest"], [f"{name}:clipped"]),
        helper.make_node("Cast", [f"{name}:clipped"], [f"{name}:half"], to=TensorProto.FLOAT16),
        helper.make_node("Cast", [f"{name}:half"], [f"{name}:rounded"], to=TensorProto.FLOAT),
    ]
