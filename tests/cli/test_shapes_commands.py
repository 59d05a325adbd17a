"""Dumps and the commands, on samples of several shapes."""

import csv
import sqlite3

import numpy as np
import onnx
import pytest
from command_line import hexglass, strict_json
from graphs import STRETCH, model, normal
from sessions import saved

OVERFLOWS = model(
    """g (float[1,n,8] x) => (float[1,n,8] y) {
        [product] p = MatMul(x, w)  [bias] b = Add(p, c)  [grow] g = Mul(b, large)  [square] s = Mul(g, g)
        [root] y = Sqrt(s) }""",
    w=normal(8, 8),
    c=normal(8),
    large=np.float32(1000),
)


@pytest.fixture
def arguments(tmp_path):
    def write(graph, *shapes):
        (tmp_path / "samples").mkdir()
        for number, shape in enumerate(shapes):
            np.savez(tmp_path / f"samples/{number}.npz", x=normal(*shape))
        return saved(graph, tmp_path / "m.onnx"), "--inputs", tmp_path / "samples"

    return write


def test_the_variables_dump_each_shape_under_the_original_names(npu, monkeypatch, tmp_path):
    settings = {"DUMP_OUTPUT_DATA": 1, "DUMP_DATA_DESTINATION": "sqlite", "SQLITE_DB_PREFIX": tmp_path / "dump"}
    for name, value in settings.items():
        monkeypatch.setenv(f"ORT_DEBUG_NODE_IO_{name}", str(value))
    session = npu.session(OVERFLOWS, fallback=False, verify="off")
    for length in 2, 3, 2:
        session.run(None, {"x": normal(1, length, 8)})
    [path] = tmp_path.glob("dump*.db")
    rows = sqlite3.connect(path).execute("SELECT Step, Value FROM Tensors WHERE Name = 'p' ORDER BY Step").fetchall()
    assert [(step, onnx.load_tensor_from_string(value).dims[1]) for step, value in rows] == [(0, 2), (1, 3), (2, 2)]


def test_the_profile_has_each_shapes_graph(npu, tmp_path):
    session = npu.session(OVERFLOWS, verify="off", profiling_level="basic", profiling_file_path=tmp_path / "p.csv")
    for length in 2, 3, 2:
        session.run(None, {"x": normal(1, length, 8)})
    with (tmp_path / "p.csv").open() as file:
        assert sum(row["Message"] == "EXECUTE" for row in csv.DictReader(file)) == 3


def test_run_takes_more_shapes_than_the_default_limit(arguments):
    result = hexglass("run", *arguments(STRETCH, *((1, 4, n) for n in range(1, 7))), "--json")
    document = strict_json(result.stdout)
    assert (result.returncode, document["samples"], document["regions"]) == (0, 6, 2)
    assert "max_shapes" not in result.stderr


def test_explain_and_profile_answer_for_each_shape(arguments):
    given = arguments(STRETCH, (1, 4, 2), (1, 4, 5), (1, 4, 2))
    first = strict_json(hexglass("explain", *given, "--json").stdout)
    for document in first, *first["other_shapes"]:
        assert {node["name"]: node["placement"] for node in document["nodes"]}["decode"] == "npu"
    first = strict_json(hexglass("profile", *given, "--json").stdout)
    [second] = first["other_shapes"]
    assert all({"encode", "decode"} <= {node["name"] for node in each["nodes"]} for each in (first, second))
    assert first["estimate"]["cycles"] > 0


def test_dump_writes_each_sample_in_its_shape(arguments, tmp_path):
    assert hexglass("dump", *arguments(OVERFLOWS, (1, 2, 8), (1, 3, 8)), "-o", tmp_path / "out").returncode == 0
    files = sorted((tmp_path / "out").glob("*/QNN_p.tensorproto"))
    assert [onnx.load_tensor(path).dims[1] for path in files] == [2, 3]


def test_compare_blames_the_node_and_cures_it_at_every_shape(arguments):
    document = strict_json(hexglass("compare", *arguments(OVERFLOWS, (1, 2, 8), (1, 3, 8)), "--json").stdout)
    assert document["blamed"] == "square"
    assert {"square", "root"} <= set(document["cure"]["cpu_nodes"]) <= {"grow", "square", "root"}


def test_compare_measures_the_nodes_behind_a_size_that_depends_on_values(arguments):
    document = strict_json(hexglass("compare", *arguments(STRETCH, (1, 4, 3)), "--json").stdout)
    [decode] = [node for node in document["nodes"] if node["name"] == "decode"]
    assert (document["ok"], decode["placement"]) == (True, "npu")
    assert decode["own"]["sqnr_db"] > 40
