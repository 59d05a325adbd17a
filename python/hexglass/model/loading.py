"""Reads ONNX models. External weights stay on disk, so a model of any size can be edited and run."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from hexglass.errors import HexglassError

QUANTISED_OPS = ("Quantize", "Dequantize", "DynamicQuantize", "QLinear", "MatMulInteger", "ConvInteger", "MatMulNBits")


@dataclass(frozen=True)
class Model:
    proto: onnx.ModelProto
    folder: Path | None = None
    """Where its external data is."""
    files: tuple[Path, ...] = ()
    """Those that it was read from or names, and that no output may replace."""

    @property
    def is_quantised(self) -> bool:
        nodes = [node for graph in all_graphs(self.proto.graph) for node in graph.node]
        nodes += [node for function in self.proto.functions for node in function.node]
        return any(node.op_type.startswith(QUANTISED_OPS) for node in nodes)

    @property
    def is_precompiled(self) -> bool:
        return any(node.op_type == "EPContext" for graph in all_graphs(self.proto.graph) for node in graph.node)


def load_model(path: Path) -> Model:
    proto = read_proto(path, shown_as=str(path))
    folder = path.resolve().parent
    locations = external_locations(proto)
    data_files = [path.parent / entry.value for entry in locations]
    for data_file in data_files:
        if not data_file.is_file():
            raise HexglassError(f"{path} keeps its weights in {data_file}, which is missing")
    files = (path, *dict.fromkeys(data_files), *binary_files(proto, path.parent))
    if not all(data_file.resolve().is_relative_to(folder) for data_file in data_files):
        return Model(proto, path.parent.resolve(), files)
    # Hugging Face's cache holds a model and its data as links into one folder, which ONNX Runtime follows only for
    # a model that it opens itself.
    for entry, data_file in zip(locations, data_files, strict=True):
        entry.value = str(data_file.resolve().relative_to(folder))
    return Model(proto, folder, files)


def read_proto(path: Path, shown_as: str) -> onnx.ModelProto:
    try:
        content = path.read_bytes()
        if content[4:8] == b"ORTM":
            raise HexglassError(
                f"{shown_as} is in ONNX Runtime's own format (.ort), which this cannot read; "
                "give the .onnx model that it was made from"
            )
        proto = onnx.load_model_from_string(content)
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
    for graph in (*all_graphs(proto.graph), *_function_graphs(proto)):
        tensors += graph.initializer
        tensors += (part for sparse in graph.sparse_initializer for part in (sparse.values, sparse.indices))
        tensors += (attribute.t for node in graph.node for attribute in node.attribute)
    tensors += (attribute.t for function in proto.functions for node in function.node for attribute in node.attribute)
    return [entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"]


def _function_graphs(proto: onnx.ModelProto) -> Iterator[onnx.GraphProto]:
    """The bodies of the If, Loop and Scan nodes in local functions."""
    for function in proto.functions:
        for node in function.node:
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    yield from all_graphs(attribute.g)


def context_nodes(proto: onnx.ModelProto) -> list[dict[str, onnx.AttributeProto]]:
    """The attributes of each node of a precompiled model."""
    return [{each.name: each for each in node.attribute} for node in proto.graph.node if node.op_type == "EPContext"]


def binary_files(proto: onnx.ModelProto, folder: Path) -> list[Path]:
    """The context binaries that a precompiled model in `folder` names."""
    external = [node for node in context_nodes(proto) if "embed_mode" in node and not node["embed_mode"].i]
    names = [node["ep_cache_context"].s for node in external if "ep_cache_context" in node]
    return [folder / os.fsdecode(name) for name in names if name and b"\0" not in name]
