"""The values of a model's main graph: their types, their readers, and making them outputs."""

import copy
from collections.abc import Collection, Iterable

import numpy as np
import onnx

from hexglass.model.loading import Model, all_graphs
from hexglass.model.signature import Array, Sample


def values_read(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and for If, Loop and Scan every name that their bodies use."""
    bodies = [body for attribute in node.attribute if attribute.HasField("g") for body in all_graphs(attribute.g)]
    inner = [name for body in bodies for step in body.node for name in step.input]
    returned = [output.name for body in bodies for output in body.output]
    return [name for name in dict.fromkeys((*node.input, *inner, *returned)) if name]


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


def value_info(name: str, value: Array) -> onnx.ValueInfoProto:
    """A sequence is left without a type, for ONNX Runtime to infer."""
    if not isinstance(value, np.ndarray):
        return onnx.ValueInfoProto(name=name)
    return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
