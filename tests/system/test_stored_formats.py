"""What earlier releases wrote, in tests/samples, still opens, and today's files have all of its fields."""

import json
import os
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import hexglass
from graphs import model
from sessions import saved

from hexglass import status
from hexglass.running.report import nodes_on, read_report, settled
from hexglass.tools.dumping.folder import read_index

SAMPLES = Path(__file__).parents[1] / "samples"
SAMPLED = model(
    "g (float[2,4] x) => (float[2,4] y) { [product] p = MatMul(x, w)  [clamp] y = Relu(p) }", w=np.eye(4, dtype="f")
)
FEED = {"x": np.arange(8, dtype="f").reshape(2, 4) - 3}


def fields_of(document, path=""):
    if isinstance(document, list):
        return {field for item in document for field in fields_of(item, path)}
    if isinstance(document, dict):
        return {field for key, value in document.items() for field in fields_of(value, f"{path}.{key}")}
    return {path}


def test_a_report(npu):
    report = settled(read_report(SAMPLES / "report-1.json"))
    assert [node["name"] for node in nodes_on(report, "npu")] == ["product", "clamp"]
    npu.session(SAMPLED, soc_model=77)
    assert fields_of(report) <= fields_of(npu.report)


def test_a_tuning_file(npu):
    npu.assert_matches_cpu(SAMPLED, FEED, options={"tuning_path": SAMPLES / "tuning-1.json"})


def test_a_dump_opens_and_can_be_replaced(tmp_path):
    folder = shutil.copytree(SAMPLES / "dump-1", tmp_path / "dump")
    index = read_index(folder)
    results = [onnx.load_tensor(folder / entry["file"], "protobuf") for entry in index if entry["name"] == "y"]
    np.testing.assert_allclose(list(map(onnx.numpy_helper.to_array, results)), [FEED["x"].clip(0)] * 2, rtol=1e-6)
    assert hexglass("dump", saved(SAMPLED, tmp_path / "m.onnx"), "-o", folder).returncode == 0
    assert fields_of(index) <= fields_of(read_index(folder))


def test_a_database_takes_more_runs(npu, monkeypatch, tmp_path):
    path = tmp_path / f"trace-pid{os.getpid()}.db"
    database = sqlite3.connect(path)
    database.executescript((SAMPLES / "dump-1.sql").read_text())
    variables = {"DUMP_OUTPUT_DATA": "1", "DUMP_DATA_DESTINATION": "sqlite", "SQLITE_DB_PREFIX": tmp_path / "trace"}
    for name, value in variables.items():
        monkeypatch.setenv(f"ORT_DEBUG_NODE_IO_{name}", str(value))
    npu.session(SAMPLED).run(None, FEED)
    old, new = database.execute("SELECT Value FROM Tensors WHERE Name = 'y'").fetchall()
    assert old == new


def test_a_trace(tmp_path):
    result = hexglass("profile", saved(SAMPLED, tmp_path / "m.onnx"), "--trace", tmp_path / "trace.json")
    assert result.returncode == 0, result.stderr
    old, new = (json.loads(path.read_bytes()) for path in (SAMPLES / "trace-1.json", tmp_path / "trace.json"))
    assert fields_of(old) <= fields_of(new)


def test_a_status(npu):
    sample = json.loads((SAMPLES / "status-1.json").read_bytes())
    assert sample.keys() - {"format", "version"} <= status(npu.session(SAMPLED)).keys()


def test_the_notes_of_a_model_for_several_shapes(npu):
    graph = model(
        """g (float[n,4] x) => (float[n,4] y) {
            y = com.microsoft.EPContext<source="HexglassShapes", embed_mode=1, ep_cache_context="graph">(x) }"""
    )
    notes = (SAMPLES / "shape-notes-1.json").read_text()
    graph.graph.node[0].attribute.append(onnx.helper.make_attribute("notes", notes))
    with pytest.raises(Exception, match=r"It serves: 'x' \[2,4\]"):
        npu.session(graph).run(None, {"x": FEED["x"][:1]})
