"""Reads ONNX models. External weights stay on disk, so a model of any size can be edited and run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from hexglass.errors import HexglassError

_QUANTISED_OPS = ("Quantize", "Dequantize", "DynamicQuantize", "QLinear", "MatMulInteger", "ConvInteger", "MatMulNBits")


@dataclass(frozen=True)
class Model:
    proto: onnx.ModelProto
    folder: Path | None = None
    """Where its external data is."""

    @property
    def is_quantised(self) -> bool:
        nodes = [node for graph in all_graphs(self.proto.graph) for node in graph.node]
        nodes += [node for function in self.proto.functions for node in function.node]
        return any(node.op_type.startswith(_QUANTISED_OPS) for node in nodes)


def load_model(path: Path) -> Model:
    proto = read_proto(path, shown_as=str(path))
    folder = path.resolve().parent
    locations = external_locations(proto)
    data_files = [path.parent / entry.value for entry in locations]
    for data_file in data_files:
        if not data_file.is_file():
            raise HexglassError(f"{path} keeps its weights in {data_file}, which is missing")
    if not all(data_file.resolve().is_relative_to(folder) for data_file in data_files):
        return Model(proto, path.parent.resolve())
    # Hugging Face's cache holds a model and its data as links into one folder, which ONNX Runtime follows only for
    # a model that it opens itself.
    for entry, data_file in zip(locations, data_files, strict=True):
        entry.value = str(data_file.resolve().relative_to(folder))
    return Model(proto, folder)


def read_proto(path: Path, shown_as: str) -> onnx.ModelProto:
    try:
        proto = onnx.load_model(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise HexglassError(f"cannot read {shown_as}: {error.strerror}") from error
    except DecodeError as error:
        raise HexglassError(f"{shown_as} is not an ONNX model, or is cut short") from error
    if not proto.graph.output:
        raise HexglassError(f"{shown_as} is not an ONNX model: it holds no graph with outputs")
    return proto


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """`graph` and the bodies of its If, Loop and Scan nodes, at any depth."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_graphs(attribute.g)


def external_locations(proto: onnx.ModelProto) -> list[onnx.StringStringEntryProto]:
    """The entries whose values name the files of external tensors."""
    tensors: list[onnx.TensorProto] = []
    for graph in all_graphs(proto.graph):
        tensors += graph.initializer
        tensors += (attribute.t for node in graph.node for attribute in node.attribute)
    return [entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"]
