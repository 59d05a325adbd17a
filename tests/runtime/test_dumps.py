"""The ORT_DEBUG_NODE_IO_* variables."""

import json
import os
import re
import sqlite3

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from graphs import model, normal
from logs import NEW_GRAPH, loud, narrowed

# Conv runs channels-last, the GELU is fused, and the indices are int32 on the NPU.
MIXED = model(
    """g (float[1,3,4,5] x, int64[2] i) => (float[1,2,4,2] y)
        <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
        [conv] c = Conv(x, w)
        a = Div(c, root)  [erf] e = Erf(a)  p = Add(e, one)  m = Mul(c, p)  gelu = Mul(m, half)
        [abs] j = Abs(i)  [pick] y = Gather<axis=3>(gelu, j) }""",
    w=normal(2, 3, 1, 1),
)
FEED = {"x": normal(1, 3, 4, 5), "i": np.array([-4, 1])}
PAIR = model("g (float[2,8] x) => (float[2,8] y) { [first] a = Neg(x)  [second] y = Relu(a) }")
COUNTING = {"x": np.arange(16, dtype="f").reshape(2, 8) - 3}


@pytest.fixture
def dump(npu, monkeypatch):
    """Runs a model once with the variables given, and returns its session."""

    def run(graph, feed, verify="auto", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"ORT_DEBUG_NODE_IO_{name.upper()}", str(value))
        session = npu.session(graph, fallback=False, verify=verify)
        session.run(None, feed)
        return session

    return run


def to_files(folder, **more):
    both = {"dump_input_data": 1, "dump_output_data": 1, "dumping_data_to_files_for_all_nodes_is_ok": 1}
    return both | {"dump_data_destination": "files", "output_dir": folder} | more


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def read_folder(folder):
    entries = json.loads((folder / "index.json").read_bytes())["tensors"]
    assert set(names_in(folder)) == {"index.json", *(entry["file"] for entry in entries)}
    tensors = {entry["name"]: onnx.load_tensor(folder / entry["file"], "protobuf") for entry in entries}
    assert all(tensor.name == name for name, tensor in tensors.items())
    return {name: onnx.numpy_helper.to_array(tensor) for name, tensor in tensors.items()}


def assert_like_cpu(dumped, graph, feed):
    tapped = onnx.ModelProto()
    tapped.CopyFrom(graph)
    del tapped.graph.output[:]
    tapped.graph.output.extend(onnx.ValueInfoProto(name=node.output[0]) for node in graph.graph.node)
    cpu = ort.InferenceSession(tapped.SerializeToString(), providers=["CPUExecutionProvider"])
    expected = dict(zip([output.name for output in tapped.graph.output], cpu.run(None, feed), strict=True)) | feed
    expected |= {constant.name: onnx.numpy_helper.to_array(constant) for constant in graph.graph.initializer}
    assert dumped.keys() == expected.keys()
    for name, value in expected.items():
        assert (dumped[name].dtype, dumped[name].shape) == (value.dtype, value.shape)
        np.testing.assert_allclose(dumped[name], value, rtol=0.01, atol=0.01, err_msg=name)


def test_files_hold_every_value_in_onnx_layout_and_type_even_inside_a_fusion(npu, dump, tmp_path):
    plain = npu.assert_matches_cpu(MIXED, FEED)
    session = dump(MIXED, FEED, **to_files(tmp_path / "new"))
    assert_like_cpu(read_folder(tmp_path / "new"), MIXED, FEED)
    assert (tmp_path / "new" / "gelu.tensorproto").is_file()
    assert npu.report["partitions"][0]["ops"] == plain.report["partitions"][0]["ops"]
    np.testing.assert_array_equal(session.run(None, FEED)[0], plain.outputs["y"])


def test_a_long_model_is_tapped_in_stages(npu, dump, shim, tmp_path, capfd):
    body = " ".join(f"v{i + 1} = {'Neg' if i % 2 else 'Tanh'}(v{i})" for i in range(140))
    graph = model(f"g (float[4] v0) => (float[4] y) {{ {body} y = Add(v1, v140) }}")
    feed = {"v0": normal(4)}
    dump(graph, feed, **to_files(tmp_path))
    assert_like_cpu(read_folder(tmp_path), graph, feed)
    capfd.readouterr()
    npu.session(graph, log_level=1, **shim())
    assert narrowed(capfd.readouterr().err).count(NEW_GRAPH) == 3


def test_with_no_variable_there_is_no_tapped_copy_and_no_output(npu, shim, capfd):
    npu.session(MIXED, log_level=1, **shim()).run(None, FEED)
    printed = capfd.readouterr()
    assert narrowed(printed.err).count(NEW_GRAPH) == 1
    assert "node:" not in printed.out


def test_awkward_names_get_distinct_files_inside_the_folder(dump, tmp_path):
    names = ["x", "a/b", "a.b", "A_b", "../../up", "größe", "grüße", "n" * 300 + "1", "n" * 300 + "2", "index.json"]
    graph = model("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    del graph.graph.node[:]
    graph.graph.node.extend(
        onnx.helper.make_node("Add", [a, "x"], [b]) for a, b in zip(names, [*names[1:], "y"], strict=True)
    )
    dump(graph, {"x": np.ones(2, "f")}, **to_files(tmp_path / "a" / "b"))
    dumped = read_folder(tmp_path / "a" / "b")
    assert [dumped[name][0] for name in names] == list(range(1, 11))
    assert {"a_b.tensorproto", "a_b-2.tensorproto", "A_b-3.tensorproto"} < set(names_in(tmp_path / "a" / "b"))
    assert (names_in(tmp_path), names_in(tmp_path / "a")) == (["a"], ["b"])


def test_two_sessions_share_a_folder_and_later_runs_reuse_their_files(dump, tmp_path):
    for name, value in ("p/q", 1), ("p.q", 2), ("p/q", 3):
        graph = model("g (float[1] x) => (float[1] y) { y = Neg(x) }")
        graph.graph.node[0].output[0] = graph.graph.output[0].name = name
        dump(graph, {"x": np.full(1, value, "f")}, **to_files(tmp_path, dump_input_data=0))
    assert {name: value.item() for name, value in read_folder(tmp_path).items()} == {"p/q": -3, "p.q": -2}


@pytest.mark.parametrize(("rank", "suffix"), [("", "_default_rank_0"), ("7", "_rank_7")])
def test_provider_and_rank_in_file_names(dump, tmp_path, monkeypatch, rank, suffix):
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", rank)
    dump(PAIR, COUNTING, **to_files(tmp_path, prepend_ep_to_file_name=1, append_rank_to_file_name=1))
    assert names_in(tmp_path) == [*(f"QNN_{name}{suffix}.tensorproto" for name in "axy"), "index.json"]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"name_filter": "erf; pick"}, {"e", "y"}),
        ({"op_type_filter": "Mul"}, {"m", "gelu"}),
        ({"name_filter": "erf;conv", "op_type_filter": "Conv;Abs"}, {"c"}),
    ],
)
def test_filters(dump, tmp_path, filters, expected):
    dump(MIXED, FEED, dump_output_data=1, dump_data_destination="files", output_dir=tmp_path, **filters)
    assert read_folder(tmp_path).keys() == expected


def test_a_filter_that_selects_nothing_is_not_silent(dump, capfd):
    dump(PAIR, COUNTING, name_filter="third")
    [(_, warning)] = loud(capfd.readouterr().err)
    assert "select no node" in warning


def test_standard_output(dump, capfd):
    dump(
        PAIR,
        COUNTING,
        name_filter="second",
        dump_input_data=1,
        dump_statistics_data=1,
        snippet_threshold=15,
        snippet_edge_items=2,
    )
    assert capfd.readouterr().out.partition("-----------\n")[2] == (
        "Relu node: second\n Placement: QNNExecutionProvider\n"
        "Input 0 Name: a\n  Shape: float32[2,8]\n[[3, 2, ..., -3, -4],\n [-5, -6, ..., -11, -12]]\n"
        "  Min=-12, Max=3, NaN=0, Inf=0\nOutput 0 Name: y\n  Shape: float32[2,8]\n"
    )
    dump(PAIR, COUNTING, dump_shape_data=0, dump_node_placement=0, dump_statistics_data=0, snippet_threshold=0)
    assert re.fullmatch(
        r"-+\nRelu node: second\nInput 0 Name: a\n\[\[[^.]*-8, -9, -10, -11, -12\]\]\n", capfd.readouterr().out
    )


def test_statistics_count_nan_and_infinity(dump, capfd):
    x = np.array([np.nan, np.inf, -np.inf, 2] * 4, "f").reshape(2, 8)
    dump(PAIR, {"x": x}, verify="off", name_filter="first", dump_statistics_data=1)
    assert "Min=2, Max=2, NaN=4, Inf=8" in capfd.readouterr().out


@pytest.mark.parametrize(("threshold", "named"), [("", ["square;shrink"]), (200, ["grow;square;shrink"])])
def test_the_overflow_check_names_nodes(dump, capfd, threshold, named):
    graph = model(
        "g (float[2] x) => (float[2] y) { [grow] a = Add(x, x)  [square] b = Mul(a, a)  [shrink] y = Tanh(b) }"
    )
    dump(graph, {"x": np.array([1, 150], "f")}, dump_half_conversion_overflow=1, half_overflow_threshold=threshold)
    assert re.findall("nodes may overflow FP16: (.*)", capfd.readouterr().out) == named


def test_sqlite_keeps_each_session_and_run(dump, tmp_path):
    graph = onnx.ModelProto()
    graph.CopyFrom(PAIR)
    graph.graph.node[0].name = odd = "it's\"; DROP TABLE Nodes --"
    variables = {"dump_data_destination": "sqlite", "sqlite_db_prefix": tmp_path / "trace"}
    dump(graph, COUNTING, dump_input_data=1, dump_output_data=1, **variables).run(None, {"x": 2 * COUNTING["x"]})
    dump(graph, COUNTING)
    database = sqlite3.connect(tmp_path / f"trace-pid{os.getpid()}.db")
    rows = database.execute(
        "SELECT Session, Step, Value, TracedProducer, TracedConsumers FROM Tensors WHERE Name = 'a'"
    )
    found = [
        (s, step, onnx.numpy_helper.to_array(onnx.load_tensor_from_string(v))[0, 0], p, c) for s, step, v, p, c in rows
    ]
    assert found == [(1, 0, 3, odd, "second"), (1, 1, 6, odd, "second"), (2, 0, 3, odd, "second")]
    assert database.execute("SELECT Name, OpType FROM Nodes WHERE Session = 1").fetchall() == [
        (odd, "Neg"),
        ("second", "Relu"),
    ]


def test_a_tapped_copy_that_differs_is_reported_and_does_not_change_the_result(npu, shim, monkeypatch, capfd):
    monkeypatch.setenv("ORT_DEBUG_NODE_IO_DUMP_STATISTICS_DATA", "1")
    npu.assert_matches_cpu(PAIR, COUNTING, options=shim(spoil=1))
    [(_, warning)] = loud(capfd.readouterr().err)
    assert "the copy's 'y' differs" in warning


@pytest.mark.linux
def test_a_full_disk_is_a_clear_error_and_the_next_run_works(dump, tmp_path):
    session = dump(PAIR, COUNTING, **to_files(tmp_path))
    (tmp_path / "a.tensorproto").unlink()
    (tmp_path / "a.tensorproto").symlink_to("/dev/full")
    with pytest.raises(Exception, match=r"dump .* failed: cannot write '.*a\.tensorproto': No space left on device"):
        session.run(None, COUNTING)
    (tmp_path / "a.tensorproto").unlink()
    session.run(None, COUNTING)
    assert read_folder(tmp_path).keys() == {"x", "a", "y"}


def test_another_index_is_not_overwritten(dump, tmp_path):
    (tmp_path / "index.json").write_text("[1]")
    with pytest.raises(Exception, match="is not the index of a version 1 dump"):
        dump(PAIR, COUNTING, **to_files(tmp_path))
    assert (tmp_path / "index.json").read_text() == "[1]"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"dump_data_destination": "file"}, "DUMP_DATA_DESTINATION cannot be 'file'.*Did you mean 'files'"),
        ({"half_overflow_threshold": 70000}, "from 1 to 65504"),
        ({"dump_ouput_data": 1}, "Did you mean 'DUMP_OUTPUT_DATA'"),
        ({"dump_output_data": 1, "dump_data_destination": "files"}, "FOR_ALL_NODES_IS_OK=1"),
        (
            {"dump_output_data": 1, "dump_data_destination": "sqlite", "sqlite_db_prefix": f"{__file__}/t"},
            "cannot start",
        ),
    ],
)
def test_a_bad_variable_fails_session_creation(dump, variables, expected):
    with pytest.raises(Exception, match=expected):
        dump(PAIR, COUNTING, **variables)


def test_provider_options_ask_for_a_dump_and_set_the_variables_aside(npu, monkeypatch, capfd):
    monkeypatch.setenv("ORT_DEBUG_NODE_IO_NAME_FILTER", "first")
    monkeypatch.setenv("ORT_DEBUG_NODE_IO_MISSPELT", "1")
    graph = model("g (float[4] x) => (float[4] y) { [first] a = Neg(x)  [second] y = Abs(a) }")
    npu.assert_matches_cpu(graph, options={"node_io_name_filter": "second", "node_io_dump_output_data": 1})
    printed = capfd.readouterr().out
    assert "second" in printed
    assert "first" not in printed
