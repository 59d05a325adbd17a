"""Exports mask attention with the lowest float, which would leave a quantised tensor no step for anything else."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import onnx

from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.running.agreement import compare_outputs
from hexglass.running.cpu import CpuSession
from hexglass.tools.quantising.editing import GraphIndex

_LEAST_MASK = -1e4
_SIZES = (32, 64, 128, 256, 512, 1024, 2048)
_UNCHANGED_DB = 70


def with_moderate_masks(model: Model, samples: Sequence[Sample]) -> Model:
    """Masks get twice the least size at which the results stay the same. If there is none, they are no masks."""
    index = GraphIndex(model)
    weights = {node.input[1] for node in index.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")}
    masks = {
        name: values
        for name in index.constants.keys() - weights
        if index.is_float(name)
        and 0 not in index.constants[name].dims
        and (values := index.values(name)).min() <= _LEAST_MASK
    }
    if not masks and not any(onnx.numpy_helper.to_array(fill).min() <= _LEAST_MASK for fill in _fills(model)):
        return model

    def bounded(size: int) -> Model:
        changed = Model(copy.deepcopy(model.proto), model.folder)
        tensors = [tensor for tensor in changed.proto.graph.initializer if tensor.name in masks]
        pairs = [(tensor, masks[tensor.name]) for tensor in tensors]
        for tensor, values in pairs + [(fill, onnx.numpy_helper.to_array(fill)) for fill in _fills(changed)]:
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(np.where(values <= _LEAST_MASK, np.float32(-size), values), tensor.name)
            )
        return changed

    expected = list(map(CpuSession(model).run, samples))
    for size in _SIZES:
        actual = list(map(CpuSession(bounded(size)).run, samples))
        if all(output.agrees for output in compare_outputs(actual, expected, _UNCHANGED_DB)):
            return bounded(2 * size)
    return model


def _fills(model: Model) -> Iterator[onnx.TensorProto]:
    for node in model.proto.graph.node:
        if (
            node.op_type == "ConstantOfShape"
            and node.attribute
            and node.attribute[0].t.data_type == onnx.TensorProto.FLOAT
        ):
            yield node.attribute[0].t
