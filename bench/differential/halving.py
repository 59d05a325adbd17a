"""A builder that writes the same layers as a float16 model. Its values are still worked out in float32."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from bench.differential.building import Builder
from bench.differential.values import Value


class Halver(Builder):
    def constant(self, values: Any) -> Value:
        array = np.asarray(values)
        return super().constant(array.astype(np.float16).astype(np.float32) if array.dtype.kind == "f" else array)

    def wide(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """In such a model, an inner step that leaves FP16's range does so on the CPU too."""
        return nullcontext()

    def model(self, outputs: list[Value]) -> onnx.ModelProto:
        model = super().model(outputs)
        scales = {node.input[2] for node in model.graph.node if node.op_type == "Resize"}
        for weight in model.graph.initializer:
            if weight.data_type == TensorProto.FLOAT and weight.name not in scales:
                weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), weight.name))
        for end in (*model.graph.input, *model.graph.output):
            if end.type.tensor_type.elem_type == TensorProto.FLOAT:
                end.type.tensor_type.elem_type = TensorProto.FLOAT16
        return model
