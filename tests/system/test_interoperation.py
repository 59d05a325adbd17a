"""Models that one provider precompiles and the other loads, each in a process of its own."""

import numpy as np
import onnx
import pytest
from graphs import dense, model, normal, split_by_det
from qdq import quantized
from sessions import WRITES, assert_like_cpu, context_nodes, run_application, saved

from hexglass.tools.precompiling.inspecting import inspect_file


def against_the_order_of_use():
    graph = """g (float[2, 3] z, float[2, 3] a, int64[2] rows) => (float[2, 3] second, float[2, 3] first) {
        t = Tanh(a)  first = Sub(t, z)  second = Gather(first, rows) }"""
    return model(graph), {"z": normal(2, 3), "a": normal(2, 3, seed=1), "rows": np.array([1, 0])}


def qdq():
    graph = """g (float[4, 16] x, float[4, 16] b) => (float[4, 16] y, float[4, 16] d) {
        p = MatMul(b, w)  y = Add(p, x)  d = Sub(x, b) }"""
    feed = {"x": normal(4, 16), "b": normal(4, 16, seed=1)}
    return quantized(model(graph, opset=21, w=normal(16, 16, scale=0.3)), feed), feed


def reverse_inputs(proto):
    for values in proto.graph.input, next(node for node in proto.graph.node if node.op_type == "EPContext").input:
        values.reverse()


def rename_inputs(proto):
    [node] = proto.graph.node
    node.input[:] = [f"new_{name}" for name in node.input]
    for value in proto.graph.input:
        value.name = f"new_{value.name}"


# The model, the session's entries, the provider's options, and an edit of the precompiled model.
CASES = {
    "float": (dense, {}, {}, None),
    "embedded": (dense, {"ep.context_embed_mode": 1}, {}, None),
    "partitions": (split_by_det, {}, {}, None),
    "embedded_partitions": (split_by_det, {"ep.context_embed_mode": 1}, {}, None),
    "offloaded": (qdq, {}, {"offload_graph_io_quantization": "1"}, None),
    "not_offloaded": (qdq, {}, {"offload_graph_io_quantization": "0"}, None),
    "ordered": (against_the_order_of_use, {}, {}, None),
    "reordered": (against_the_order_of_use, {}, {}, reverse_inputs),
    "renamed": (dense, {}, {}, rename_inputs),
}


@pytest.mark.parametrize(("writer", "reader"), [("hexglass", "onnxruntime_qnn"), ("onnxruntime_qnn", "hexglass")])
def test_one_loads_what_the_other_writes(tmp_path, writer, reader):
    made = {name: make() for name, (make, *_) in CASES.items()}
    writes = [
        {
            "model": saved(made[name][0], tmp_path / name / "m.onnx"),
            "entries": WRITES | entries,
            "options": {"soc_model": "60", **options},
        }
        for name, (_, entries, options, _) in CASES.items()
    ]
    run_application(writer, writes)

    reads = []
    for name, (*_, edit) in CASES.items():
        folder, feed = tmp_path / name, made[name][1]
        assert len(context_nodes(folder / "m_ctx.onnx")) == (2 if "partitions" in name else 1)
        if edit:
            proto = onnx.load(folder / "m_ctx.onnx")
            edit(proto)
            onnx.save(proto, folder / "m_ctx.onnx")
        np.savez(
            folder / "in.npz", **{f"new_{key}" if edit is rename_inputs else key: value for key, value in feed.items()}
        )
        files = {"model": folder / "m_ctx.onnx", "inputs": folder / "in.npz", "outputs": folder / "out.npz"}
        reads.append({**files, "entries": {}, "options": {"soc_model": "60"}})
    run_application(reader, reads)
    for name, (proto, feed) in made.items():
        assert_like_cpu(
            np.load(tmp_path / name / "out.npz").values(), proto, feed, atol=0.1 if "offloaded" in name else 0.01
        )


def test_the_other_providers_archive_for_several_chips_is_read_but_needs_a_device(tmp_path):
    """Its binaries share their weights, so that provider cannot load it on the simulator either."""
    job = {"model": saved(dense()[0], tmp_path / "m.onnx"), "entries": WRITES, "options": {"soc_model": "60,87"}}
    run_application("onnxruntime_qnn", [job])
    found = inspect_file(tmp_path / "m_ctx.onnx", {})
    assert [binary["chip"] for binary in found.binaries] == ["SC8380XP (v73)", "SM8850 (v81)"]
    assert "The simulator loads no binary that shares weights" in found.problem


def test_a_sharing_group_that_is_left_open_at_exit_does_no_harm(tmp_path):
    job = {
        "model": saved(dense()[0], tmp_path / "m.onnx"),
        "entries": WRITES | {"ep.share_ep_contexts": 1},
        "options": {},
    }
    run_application("hexglass", [job])
    assert sorted(file.name for file in tmp_path.iterdir()) == ["m.onnx", "m_ctx.onnx"]
