"""Models cut from a preoptimised one, in which inner values are fed from outside."""

from collections.abc import Iterable, Sequence

import onnx

from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.model.values import value_info, value_infos
from hexglass.tools.comparing.units import Unit


def own_name(value: str) -> str:
    """What a value is called where its unit computes it alone. The plain name is the CPU's value, fed to the rest."""
    return f"hexglass.own:{value}"


def side_by_side(model: Model, units: Sequence[Unit], feed: Sample, results: Iterable[str]) -> Model:
    """`units`, none connected to another, so that one compile serves them all. What `feed` lacks stays constant."""
    nodes = []
    for unit in units:
        written = {name for node in unit.nodes for name in node.output if name}
        for node in unit.nodes:
            copy = onnx.NodeProto()
            copy.CopyFrom(node)
            copy.input[:] = [own_name(name) if name in written else name for name in node.input]
            copy.output[:] = [name and own_name(name) for name in node.output]
            nodes.append(copy)
    constant = {name for unit in units for name in unit.inputs} - feed.keys()
    known = value_infos(model)
    graph = onnx.helper.make_graph(
        nodes,
        model.proto.graph.name,
        [value_info(name, array) for name, array in feed.items()],
        [
            onnx.ValueInfoProto(name=own_name(name), type=known[name].type if name in known else None)
            for name in results
        ],
        [tensor for tensor in model.proto.graph.initializer if tensor.name in constant],
    )
    # Before IR version 4, every constant had to be an input too.
    version = max(model.proto.ir_version, 4)
    return Model(
        onnx.helper.make_model(graph, ir_version=version, opset_imports=model.proto.opset_import), model.folder
    )


def with_unit_replaced(model: Model, unit: Unit, results: Sample) -> Model:
    """The whole model, but for `unit`, whose `results` become inputs."""
    proto = onnx.ModelProto()
    proto.CopyFrom(model.proto)
    removed = {node.name for node in unit.nodes}
    del proto.graph.node[:]
    proto.graph.node.extend(node for node in model.proto.graph.node if node.name not in removed)
    proto.graph.input.extend(value_info(name, array) for name, array in results.items())
    return Model(proto, model.folder)
