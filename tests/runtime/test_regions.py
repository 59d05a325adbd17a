"""What passes from a session to the child sessions of its regions."""

import os
import threading

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from command_line import hexglass, strict_json
from graphs import model, normal
from sessions import assert_like_cpu, open_session, saved


def unrelated_dims(name):
    """All of its open dimensions have one name."""
    proto = model("g (float[a,3,b] x, float[c,d] w) => (float[e,3,f] y) { t = Tanh(x)  p = MatMul(t, w)  y = Relu(p) }")
    for value in *proto.graph.input, *proto.graph.output:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = name
    return proto


FEEDS = [{"x": normal(2, 3, 5), "w": normal(5, 7)}, {"x": normal(1, 3, 4), "w": normal(4, 6)}]


@pytest.mark.parametrize("name", ["?", "dynamic"])
def test_dimensions_of_one_name_need_not_agree(npu, name):
    for feed in FEEDS:
        npu.assert_matches_cpu(unrelated_dims(name), feed)
    session = npu.session(unrelated_dims(name), max_shapes=1)
    for feed in FEEDS:
        assert_like_cpu(session.run(None, feed), unrelated_dims(name), feed)


def test_nor_need_they_for_the_commands(tmp_path):
    saved(unrelated_dims("?"), tmp_path / "m.onnx")
    for number, feed in enumerate(FEEDS):
        np.savez(tmp_path / f"{number}.npz", **feed)
    document = strict_json(hexglass("run", "m.onnx", "--inputs", ".", "--json", cwd=tmp_path).stdout)
    assert (document["ok"], document["samples"]) == (True, 2)
    assert "--dim x:0=N --dim x:2=N --dim w:0=N --dim w:1=N" in hexglass("run", "m.onnx", cwd=tmp_path).stderr


@pytest.mark.parametrize("results", ["y, float[b,2,8,16] key, float[b,2,8,16] value", "y"])
def test_attention_keeps_the_declared_length_of_its_cache(npu, results):
    proto = model(f"""g (float[b,1,64] q, float[b,1,32] k, float[b,1,32] v, float[b,2,8,16] past_key,
                         float[b,2,8,16] past_value, int32[b] last, int32 total) => (float[b,1,64] {results}) {{
        y, key, value = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(
            q, k, v, past_key, past_value, last, total) }}""")
    if results == "y":
        proto.graph.value_info.extend(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["b", 2, 8, 16])
            for name in ("key", "value")
        )
    pasts = {name: normal(2, 2, 8, 16, seed=seed) for seed, name in enumerate(["past_key", "past_value"])}
    for past in pasts.values():
        past[:, :, 4:] = 0
    feed = {"q": normal(2, 1, 64), "k": normal(2, 1, 32), "v": normal(2, 1, 32, seed=1), "last": [4, 4], "total": 5}
    npu.assert_matches_cpu(proto, feed | pasts)


@pytest.mark.linux
def test_terminate_reaches_the_nodes_of_a_region(shim, monkeypatch, tmp_path):
    """The region's first partition dumps more to a pipe than that holds, and so waits for the test."""
    proto = model("g (float[n] x) => (float[n] y) { [first] a = Abs(x)  b = Tanh(a)  y = Sub(b, x) }")
    variables = {
        "DUMP_OUTPUT_DATA": 1,
        "NAME_FILTER": "first",
        "DUMP_DATA_DESTINATION": "files",
        "OUTPUT_DIR": tmp_path,
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"ORT_DEBUG_NODE_IO_{name}", str(value))
    os.mkfifo(tmp_path / "a.tensorproto")
    session, options = open_session(proto, **shim(fail_op="Tanh")), ort.RunOptions()

    def terminate():
        with (tmp_path / "a.tensorproto").open("rb") as pipe:
            options.terminate = True
            pipe.read()

    threading.Thread(target=terminate, daemon=True).start()
    with pytest.raises(Exception, match="terminate flag"):
        session.run(None, {"x": normal(2**15)}, options)


def test_run_options_that_only_the_parent_can_follow():
    proto, options = unrelated_dims("?"), ort.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert_like_cpu(open_session(proto).run(None, FEEDS[0], options), proto, FEEDS[0])


def test_shapes_with_no_child_are_tried_once(tmp_path):
    session = open_session(unrelated_dims("?"), dump_json_qnn_graph=1, json_qnn_graph_dir=tmp_path)
    for _ in range(3):
        with pytest.raises(Exception, match="MatMul"):
            session.run(None, {"x": normal(2, 3, 5), "w": normal(4, 7)})
    session.run(None, FEEDS[0])
    # Each try takes a number.
    assert len(list(tmp_path.glob("*_shape1_0.json"))) == 1
