"""QDQ forms of float models, by ONNX Runtime's recipe for QNN."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import QuantType, quantize
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config, qnn_preprocess_model

from hexglass.model.signature import Sample

_ACTIVATIONS = {8: QuantType.QUInt8, 16: QuantType.QUInt16}


class _Calibration:
    def __init__(self, samples: Iterable[Sample]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Sample | None:
        return next(self._samples, None)


def quantised(model: onnx.ModelProto, samples: Iterable[Sample], activation_bits: int) -> onnx.ModelProto:
    """With uint8 weights and one scale per tensor."""
    with tempfile.TemporaryDirectory(prefix="hexglass-bench-") as folder:
        source, fused, target = (Path(folder, f"{stage}.onnx") for stage in ("float", "fused", "qdq"))
        onnx.save(model, source)
        if qnn_preprocess_model(source, fused):
            source = fused
        config = get_qnn_qdq_config(
            source, _Calibration(samples), activation_type=_ACTIVATIONS[activation_bits], weight_type=QuantType.QUInt8
        )
        quantize(source, target, config)
        return onnx.load(target)


def with_mask_value(model: onnx.ModelProto, value: float) -> onnx.ModelProto:
    """Exporters mask attention with the lowest float, which leaves a quantised tensor no step for anything else."""
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    for node in changed.graph.node:
        if node.op_type == "Constant" and (tensor := node.attribute[0].t).data_type == onnx.TensorProto.FLOAT:
            values = onnx.numpy_helper.to_array(tensor)
            raised = np.where(values == np.finfo(np.float32).min, np.float32(value), values)
            tensor.CopyFrom(onnx.numpy_helper.from_array(raised, tensor.name))
    return changed
