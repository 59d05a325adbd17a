"""Writing and loading EPContext models."""

import json
import re

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from graphs import dense, integers, model, normal, split_by_det
from logs import loud
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidGraph, get_model_compatibility_for_ep_devices
from sessions import STRICT, WRITES, assert_like_cpu, context_nodes, open_session, saved

import hexglass

DENSE, FEED = dense()


def written(folder, proto=DENSE, entries=(), name="m", **options):
    open_session(saved(proto, folder / f"{name}.onnx"), {**WRITES, **dict(entries)}, **options)
    return folder / f"{name}_ctx.onnx"


def with_attributes(path, **changes):
    proto = onnx.load(path)
    node = next(node for node in proto.graph.node if node.op_type == "EPContext")
    kept = [attribute for attribute in node.attribute if attribute.name not in changes]
    del node.attribute[:]
    node.attribute.extend([*kept, *(onnx.helper.make_attribute(k, v) for k, v in changes.items() if v is not None)])
    return saved(proto, path)


@pytest.mark.parametrize("embeds", [0, 1])
@pytest.mark.parametrize(("make", "partitions"), [(dense, 1), (split_by_det, 2)])
def test_a_model_is_written_and_loaded(tmp_path, capfd, make, partitions, embeds):
    proto, feed = make()
    path = written(tmp_path, proto, {"ep.context_embed_mode": embeds, "ep.context_node_name_prefix": "part_"})
    assert {file.name for file in tmp_path.iterdir()} == {"m.onnx", "m_ctx.onnx", *([] if embeds else ["m_qnn.bin"])}
    nodes = context_nodes(path)
    assert sorted(node["main_context"] for node in nodes) == [0] * (partitions - 1) + [1]
    assert all(node["partition_name"] == f"part_{node['name']}".encode() for node in nodes)
    capfd.readouterr()
    assert_like_cpu(open_session(path, report_path=tmp_path / "report.json").run(None, feed), proto, feed)
    assert len(json.loads((tmp_path / "report.json").read_text())["partitions"]) == partitions
    assert not loud(capfd.readouterr().err)


def test_scalars_high_ranks_and_whole_numbers_survive(tmp_path):
    proto = model("""g (float[2, 1, 3, 1, 2, 2] x, int32 n, int64[2] big) => (y, count, twice) {
        y = Ceil(x)  count = Cast<to=1>(n)  twice = Add(big, big) }""")
    feed = {"x": normal(2, 1, 3, 1, 2, 2), "n": np.array(2**23 + 1, np.int32), "big": integers(2)}
    y, count, twice = open_session(written(tmp_path, proto), STRICT).run(None, feed)
    assert ((y == np.ceil(feed["x"])).all(), count, list(twice)) == (True, 2**23 + 1, list(2 * feed["big"]))


def test_subgraphs_empty_results_and_functions_stay_right(tmp_path):
    proto = model(
        """g (float[4, 3] x, int64[4] t, bool c) => (float loss, float[4, 3] y, float[0, 3] e) {
        r = Tanh(x)  loss = SoftmaxCrossEntropyLoss(r, t)  e = Slice(r, zero, zero)
        y = If(c) <then_branch = a () => (float[4, 3] p) { p = Abs(r) },
                   else_branch = b () => (float[4, 3] q) { q = Neg(r) }> }""",
        zero=[0],
    )
    feed = {"x": normal(4, 3), "t": np.array([0, 2, 1, 1]), "c": np.array(True)}
    assert_like_cpu(open_session(written(tmp_path, proto)).run(None, feed), proto, feed)


@pytest.mark.parametrize("embeds", [False, True])
def test_the_model_compiler_of_onnx_runtime(tmp_path, embeds):
    hexglass.session(DENSE)
    options = ort.SessionOptions()
    options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == hexglass.EP_NAME], {})
    compiler = ort.ModelCompiler(options, DENSE.SerializeToString(), embed_compiled_data_into_model=embeds)
    compiler.compile_to_file(str(tmp_path / "out.onnx"))
    assert (tmp_path / "out_qnn.bin").exists() != embeds
    assert_like_cpu(open_session(tmp_path / "out.onnx", STRICT).run(None, FEED), DENSE, FEED)


def test_a_model_in_memory_finds_its_binary_through_the_context_path(tmp_path):
    path = written(tmp_path, name="m..v2 é")
    with pytest.raises(InvalidGraph, match=r"missing.*ep\.context_file_path"):
        open_session(path.read_bytes())
    assert_like_cpu(open_session(path.read_bytes(), {"ep.context_file_path": path}).run(None, FEED), DENSE, FEED)


def test_prepare_only_writes_but_does_not_run(tmp_path):
    session = open_session(saved(DENSE, tmp_path / "m.onnx"), WRITES, enable_htp_prepare_only=1)
    with pytest.raises(Exception, match="only writes a precompiled model"):
        session.run(None, FEED)
    assert_like_cpu(open_session(tmp_path / "m_ctx.onnx").run(None, FEED), DENSE, FEED)


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda binary, other: binary.unlink(), "the file is missing"),
        (lambda binary, other: binary.write_bytes(b""), "it is empty"),
        (lambda binary, other: binary.write_bytes(binary.read_bytes()[:5000]), r"truncated, to 5000 of \d+ bytes"),
        (lambda binary, other: binary.write_bytes(binary.read_bytes()[:-1]), "truncated"),
        (lambda binary, other: other.replace(binary), "from another model"),
        (lambda binary, other: binary.write_bytes(bytes(binary.stat().st_size)), "damaged"),
    ],
    ids=["missing", "empty", "truncated", "one_byte_short", "another", "zeros"],
)
def test_a_bad_binary_is_refused_with_its_fault(tmp_path, spoil, expected):
    path = written(tmp_path)
    written(tmp_path, dense(seed=1)[0], name="other")
    spoil(tmp_path / "m_qnn.bin", tmp_path / "other_qnn.bin")
    with pytest.raises(InvalidGraph, match=f"m_qnn.bin' cannot be loaded: .*{expected}"):
        open_session(path)


def test_without_a_checksum_other_tensors_give_a_binary_away(tmp_path):
    path = with_attributes(written(tmp_path), notes=None)
    written(tmp_path, model("g (float[5] x) => (float[5] y) { y = Tanh(x) }"), name="other")
    (tmp_path / "other_qnn.bin").replace(tmp_path / "m_qnn.bin")
    with pytest.raises(InvalidGraph, match=re.escape("'x' is float32[4,16], but the binary's 'x' is float32[5]")):
        open_session(path)


@pytest.mark.parametrize("name", ["../m_qnn.bin", "a/../../m_qnn.bin", "{folder}/m_qnn.bin"])
def test_a_path_that_leaves_the_folder_is_refused(tmp_path, name):
    path = with_attributes(written(tmp_path / "inner"), ep_cache_context=name.format(folder=tmp_path))
    (tmp_path / "inner/m_qnn.bin").replace(tmp_path / "m_qnn.bin")
    with pytest.raises(InvalidGraph, match="outside the model's folder"):
        open_session(path)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"main_context": 0}, "main_context=1"),
        ({"ep_cache_context": ""}, "names no file"),
        ({"notes": '{"format": "hexglass-context", "version": 99}'}, "newer Hexglass"),
        ({"notes": '{"format": "hexglass-context"}'}, "'notes' is damaged"),
        ({"ep_context_type": "dlc"}, "Genie"),
    ],
)
def test_bad_attributes_are_refused(tmp_path, changes, expected):
    with pytest.raises(InvalidGraph, match=expected):
        open_session(with_attributes(written(tmp_path), **changes))


def test_chips_of_another_generation(tmp_path, capfd):
    path = written(tmp_path, soc_model="SM8650")
    with pytest.raises(InvalidGraph, match=re.escape("for SM8650 (v75), which is newer than SM8550 (v73)")):
        open_session(path, soc_model="SM8550")
    capfd.readouterr()
    assert_like_cpu(open_session(path, soc_model="SM8850").run(None, FEED), DENSE, FEED)
    [(_, warning)] = loud(capfd.readouterr().err)
    assert "SM8650 (v75), which is older than SM8850 (v81)" in warning
    assert_like_cpu(open_session(path, report_path=tmp_path / "report.json").run(None, FEED), DENSE, FEED)
    assert json.loads((tmp_path / "report.json").read_text())["target"]["name"] == "SM8650"


@pytest.mark.parametrize("embeds", [0, 1])
def test_several_chips_in_one_file(tmp_path, capfd, embeds):
    proto, feed = split_by_det()
    path = written(tmp_path, proto, {"ep.context_embed_mode": embeds}, soc_model="SM8850, SM8550", vtcm_mb="8,4")
    [text] = [entry.value for entry in onnx.load(path).metadata_props if entry.key.startswith("ep_compatibility_info")]
    assert re.fullmatch(r"v2:6:2\.\d+\.\d+:5\.\d+\.\d+:73,81:43,87:4,8:0", text)
    for chip, warns in ("SM8550", False), ("SM8850", False), ("SM8650", True):
        capfd.readouterr()
        assert_like_cpu(open_session(path, soc_model=chip).run(None, feed), proto, feed)
        assert bool(loud(capfd.readouterr().err)) == warns
    with pytest.raises(InvalidGraph, match=re.escape("SM8550 (v73), which is newer than SM8450")):
        open_session(path, soc_model="SM8450")


def test_the_compatibility_string_is_judged(tmp_path):
    [text] = [
        entry.value for entry in onnx.load(written(tmp_path)).metadata_props if entry.key.endswith(hexglass.EP_NAME)
    ]
    devices = [device for device in ort.get_ep_devices() if device.ep_name == hexglass.EP_NAME]
    verdicts = [
        get_model_compatibility_for_ep_devices(devices, each).name
        for each in (text, text.replace(":2.", ":9."), "what")
    ]
    assert verdicts == ["EP_SUPPORTED_OPTIMAL", "EP_UNSUPPORTED", "EP_NOT_APPLICABLE"]


def test_a_failed_write_leaves_the_old_binary(tmp_path, shim):
    path = written(tmp_path)
    before = (tmp_path / "m_qnn.bin").read_bytes()
    path.unlink()
    with pytest.raises(Exception, match="cannot save"):
        written(tmp_path, dense(seed=1)[0], **shim(fail="QnnContext_getBinary"))
    assert (tmp_path / "m_qnn.bin").read_bytes() == before


def test_writing_over_a_model_that_exists_spoils_neither_file(tmp_path):
    path = written(tmp_path)
    with pytest.raises(Exception, match="exist"):
        written(tmp_path, dense(seed=1)[0])
    assert_like_cpu(open_session(path).run(None, FEED), DENSE, FEED)


def test_a_precompiled_model_is_not_compiled_again(tmp_path):
    with pytest.raises(Exception, match="precompiled already"):
        open_session(written(tmp_path), {**WRITES, "ep.context_file_path": tmp_path / "again.onnx"})


def sharing_pair(folder, **options):
    """Two models with one large weight."""
    weights, protos = normal(256, 256, scale=0.05), []
    for rows in 1, 4:
        protos.append(model(f"g (float[{rows}, 256] x) => (float[{rows}, 256] y) {{ y = MatMul(x, w) }}", w=weights))
        entries = {"ep.share_ep_contexts": 1, "ep.stop_share_ep_contexts": int(rows == 4)}
        written(folder, protos[-1], entries, name=f"rows{rows}", **options)
    return protos


def test_models_share_their_weights_in_one_binary(tmp_path):
    sharing_pair(tmp_path)
    [binary] = tmp_path.glob("*.bin")
    assert [context_nodes(tmp_path / f"rows{rows}_ctx.onnx")[0]["ep_cache_context"] for rows in (1, 4)] == [
        b"rows1_qnn.bin"
    ] * 2
    assert 256 * 256 * 2 < binary.stat().st_size < 2 * 256 * 256 * 2
    with pytest.raises(InvalidGraph, match="simulator loads no binary that shares weights"):
        open_session(tmp_path / "rows1_ctx.onnx")


def test_sessions_that_share_load_the_binary_once(tmp_path, device):
    protos = sharing_pair(tmp_path, **device.options)
    assert "create 1=1" in device.calls()
    sessions = [
        open_session(tmp_path / f"rows{rows}_ctx.onnx", {"ep.share_ep_contexts": 1}, **device.options)
        for rows in (1, 4)
    ]
    assert device.calls().count("load") == 1
    for rows, session, proto in zip((1, 4), sessions, protos, strict=True):
        assert_like_cpu(session.run(None, {"x": normal(rows, 256)}), proto, {"x": normal(rows, 256)})


def test_a_pool_whose_shape_onnx_misinfers_is_left_out(tmp_path):
    graph = model("""g (float[1,2,5,5] x) => (float[] y) {
        t = Tanh(x)  y = MaxPool<ceil_mode=1, kernel_shape=[2,2], pads=[1,1,1,1], strides=[2,2]>(t) }""")
    feed = {"x": normal(1, 2, 5, 5)}
    open_session(saved(graph, tmp_path / "m.onnx"), WRITES)
    assert_like_cpu(open_session(tmp_path / "m_ctx.onnx").run(None, feed), graph, feed)


def test_an_input_that_becomes_a_constant_when_the_model_is_loaded(tmp_path):
    graph = model("g (float[4] x) => (float[4] y) { [flip] n = Neg(w)  y = Mul(x, n) }", w=normal(4, seed=1))
    feed, unfolded = {"x": normal(4)}, {"optimization.disable_specified_optimizers": "ConstantFolding"}
    open_session(saved(graph, tmp_path / "m.onnx"), WRITES | unfolded, cpu_nodes="flip")
    assert_like_cpu(open_session(tmp_path / "m_ctx.onnx").run(None, feed), graph, feed)
