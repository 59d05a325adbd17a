"""One precompiled model for several sets of shapes. docs/deployment.md has the format."""

import hashlib
import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from hexglass.errors import HexglassError
from hexglass.model.loading import Model, binary_files, context_nodes
from hexglass.model.signature import Sample, model_inputs, with_input_shapes
from hexglass.model.workload import Workload

_SOURCE = b"HexglassShapes"
_LARGEST_MODEL = 2**31 - 2**20


@dataclass(frozen=True)
class Member:
    workload: Workload
    """Fixed to the shapes and values below."""
    shapes: dict[str, tuple[int, ...]]
    values: dict[str, list[float]]
    """Of the inputs that choose the branch of an If."""


def switches_of(model: Model) -> set[str]:
    """The inputs that choose the branch of an If that is the whole model, as in a merged decoder."""
    nodes = model.proto.graph.node
    return {node.input[0] for node in nodes if node.op_type == "If" and len(nodes) == 1} & {
        value.name for value in model.proto.graph.input
    }


def members_of(workload: Workload) -> list[Member]:
    """One for each set of shapes, and each branch that the samples take. Empty if one plain model serves them all."""
    names = [spec.name for spec in model_inputs(workload.model)]
    switches = switches_of(workload.model)
    groups: dict[tuple[object, ...], list[Sample]] = {}
    for sample in workload.samples:
        key = [(sample[name].shape, sample[name].tobytes() if name in switches else b"") for name in names]
        groups.setdefault(tuple(key), []).append(sample)
    if len(groups) == 1 and not switches:
        return []
    return [_member(workload.model, samples, switches) for samples in groups.values()]


def _member(model: Model, samples: list[Sample], switches: set[str]) -> Member:
    shapes = {spec.name: samples[0][spec.name].shape for spec in model_inputs(model)}
    fixed = with_input_shapes(model, shapes)
    graph = fixed.proto.graph
    # ONNX Runtime replaces an If by its branch once the condition is constant.
    for name in sorted(switches):
        graph.input.remove(next(value for value in graph.input if value.name == name))
        graph.initializer.append(onnx.numpy_helper.from_array(samples[0][name], name))
    fed = [{name: array for name, array in sample.items() if name not in switches} for sample in samples]
    values = {name: np.ravel(samples[0][name]).astype(float).tolist() for name in switches}
    return Member(Workload(fixed, fed), shapes, values)


def write_shape_set(
    model: Model, members: Sequence[tuple[Member, Path]], output: Path, archive: Path, *, embed: bool
) -> None:
    """Each member comes with its precompiled model, which holds its binary."""
    listed, digest = [], hashlib.sha256()
    with archive.open("wb") as file, zipfile.ZipFile(file, "w") as zipped:
        for number, (member, path) in enumerate(members):
            content = path.read_bytes()
            zipped.writestr(zipfile.ZipInfo(f"shape{number}.onnx"), content)
            digest.update(content)
            place = {"offset": file.tell() - len(content), "size": len(content)}
            listed.append({"shapes": member.shapes, "values": member.values, **place})
        zipped.comment = digest.hexdigest().encode()
    if embed and archive.stat().st_size > _LARGEST_MODEL:
        raise HexglassError("the binaries for these shapes exceed the 2 GiB of an ONNX file; leave out --embed")
    notes = {"format": "hexglass-context-shapes", "version": 1, "archive": digest.hexdigest(), "members": listed}
    names = [spec.name for spec in model_inputs(model)]
    source = model.proto.graph
    node = onnx.helper.make_node(
        "EPContext",
        names,
        [value.name for value in source.output],
        "precompiled",
        domain="com.microsoft",
        source=_SOURCE,
        embed_mode=int(embed),
        ep_cache_context=archive.read_bytes() if embed else archive.name,
        notes=json.dumps(notes),
    )
    graph = onnx.helper.make_graph(
        [node], source.name, [value for value in source.input if value.name in names], source.output
    )
    opsets = [onnx.helper.make_opsetid("", 18), onnx.helper.make_opsetid("com.microsoft", 1)]
    proto = onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)
    proto.metadata_props.extend(onnx.load(members[0][1], "protobuf").metadata_props)
    output.write_bytes(proto.SerializeToString())
    if embed:
        archive.unlink()


def extract_members(proto: onnx.ModelProto, folder: Path, into: Path) -> list[Path]:
    """The precompiled models of the shape set `proto`, which lies in `folder`. Empty for a model of another kind."""
    nodes = [node for node in context_nodes(proto) if "source" in node and node["source"].s == _SOURCE]
    if not nodes:
        return []
    archive = next(iter(binary_files(proto, folder)), io.BytesIO(nodes[0]["ep_cache_context"].s))
    try:
        with zipfile.ZipFile(archive) as zipped:
            return [Path(zipped.extract(name, into)) for name in zipped.namelist()]
    except (OSError, zipfile.BadZipFile) as error:
        raise HexglassError(f"cannot read the archive of the precompiled model: {error}") from error
