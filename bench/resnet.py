"""ResNet-18 as ONNX, with timm's trained weights, built without PyTorch."""

from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from hexglass.model.signature import Array

_BATCH_NORM_EPSILON = 1e-5


class _Builder:
    def __init__(self, weights: dict[str, Array]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def node(self, op_type: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def constant(self, name: str, values: Array) -> str:
        self.initializers.append(numpy_helper.from_array(values, name))
        return name

    def conv(self, x: str, name: str, norm: str, stride: int) -> str:
        """A Conv with its batch norm folded in, as PyTorch exports it."""
        scale = self.weights[f"{norm}.weight"] / np.sqrt(self.weights[f"{norm}.running_var"] + _BATCH_NORM_EPSILON)
        kernel = self.weights[f"{name}.weight"] * scale[:, None, None, None]
        bias = self.weights[f"{norm}.bias"] - self.weights[f"{norm}.running_mean"] * scale
        inputs = [x, self.constant(f"{name}.weight", kernel), self.constant(f"{name}.bias", bias)]
        size = kernel.shape[-1]
        return self.node("Conv", name, inputs, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[size // 2] * 4)

    def block(self, x: str, name: str) -> str:
        halves = f"{name}.downsample.0.weight" in self.weights
        y = self.conv(x, f"{name}.conv1", f"{name}.bn1", stride=2 if halves else 1)
        y = self.conv(self.node("Relu", f"{name}.act1", [y]), f"{name}.conv2", f"{name}.bn2", stride=1)
        shortcut = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride=2) if halves else x
        return self.node("Relu", f"{name}.act2", [self.node("Add", f"{name}.add", [y, shortcut])])


def resnet18(image_size: int) -> onnx.ModelProto:
    net = _Builder(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    x = net.node("Relu", "act1", [net.conv("image", "conv1", "bn1", stride=2)])
    x = net.node("MaxPool", "maxpool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer in range(1, 5):
        for block in range(2):
            x = net.block(x, f"layer{layer}.{block}")
    x = net.node("Flatten", "flatten", [net.node("GlobalAveragePool", "pool", [x])])
    classifier = [net.constant(name, net.weights[name]) for name in ("fc.weight", "fc.bias")]
    net.node("Gemm", "logits", [x, *classifier], transB=1)

    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, image_size, image_size])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, len(net.weights["fc.bias"])])
    graph = helper.make_graph(net.nodes, "resnet18", [image], [logits], net.initializers)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
