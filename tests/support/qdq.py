"""Quantised models, as ONNX Runtime's own quantiser makes them for QNN."""

import tempfile
from pathlib import Path

import graphs
import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

from hexglass.tools.examining.graphs import around, on_stored  # noqa: F401

U8, S8, U16, S16, S4 = QuantType.QUInt8, QuantType.QInt8, QuantType.QUInt16, QuantType.QInt16, QuantType.QInt4


class OneSample(CalibrationDataReader):
    def __init__(self, feed):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


def quantized(model, feed, activations=U8, weights=U8, **settings):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "qdq.onnx")
        onnx.save(onnx.shape_inference.infer_shapes(typed(model, feed)), source)
        config = get_qnn_qdq_config(
            source, OneSample(feed), activation_type=activations, weight_type=weights, **settings
        )
        quantize(source, target, config)
        return onnx.load(target)


def typed(model, feed):
    """The model with the types and shapes of its outputs filled in."""
    results = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(None, feed)
    return graphs.declared(model, *results)


def output_step(model):
    """The scale of the model's first output."""
    [last] = [node for node in model.graph.node if node.output[0] == model.graph.output[0].name]
    [scale] = [tensor for tensor in model.graph.initializer if tensor.name == last.input[1]]
    return float(np.max(onnx.numpy_helper.to_array(scale)))


def float_ops(report):
    """The types of the compiled ops that give floats."""
    ops = [op for partition in report["partitions"] for op in partition["ops"]]
    return [op["type"] for op in ops if "float" in op["text"].partition(" = ")[0]]
