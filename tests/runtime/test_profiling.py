"""Profiles, and the files that show a compiled graph."""

import csv
import json
import zipfile
from pathlib import Path

import onnxruntime as ort
import pytest
from command_line import hexglass as command
from command_line import strict_json
from graphs import dense, split_by_det
from logs import loud
from sessions import WRITES, assert_like_cpu, open_session, saved

import hexglass

DENSE, FEED = dense()
HEADER = ["Msg Timestamp", "Message", "Time", "Unit of Measurement", "Timing Source", "Event Level", "Event Identifier"]


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.linux
def test_the_csv_gets_rows_for_compiling_and_for_each_run(npu, tmp_path):
    options = {"profiling_level": "basic", "profiling_file_path": tmp_path / "new/p.csv", "soc_model": 77}
    for _ in range(2):
        estimate = npu.assert_matches_cpu(DENSE, FEED, options=options).report["partitions"][0]["estimate"]
    rows = rows_of(tmp_path / "new/p.csv")
    assert list(rows[0]) == HEADER
    assert [row["Message"] for row in rows if row["Message"] in ("FINALIZE", "EXECUTE")] == ["FINALIZE", "EXECUTE"] * 2
    values = {row["Event Identifier"]: int(row["Time"]) for row in rows}
    assert values["Simulated (Accelerator exec cycles)"] == estimate["cycles"]
    assert values["Input Fill"] + values["Intermediate Fill"] == estimate["ddr_read_bytes"] > 0
    assert values["Output Spill"] + values["Intermediate Spill"] == estimate["ddr_written_bytes"] > 0
    assert b"QNN (execute) time" in (tmp_path / "new/p_qnn.log").read_bytes()


@pytest.mark.parametrize("level", ["detailed", "optrace"])
def test_rows_name_their_nodes_as_text(npu, tmp_path, monkeypatch, level):
    monkeypatch.chdir(tmp_path)
    proto = dense()[0]
    proto.graph.node[1].name = '=SUM(1,"2")\n'
    options = {"profiling_level": level, "profiling_file_path": tmp_path / "p.csv"}
    npu.assert_matches_cpu(
        proto, FEED, options=options | {"enable_framework_op_trace": 1, "framework_op_trace_dir": tmp_path}
    )
    rows = [row for row in rows_of(tmp_path / "p.csv") if row["ONNX Source Ops"]]
    assert {row["ONNX Source Ops"] for row in rows} == {"product", '\'=SUM(1,"2")\n'}
    assert all(row["Event Identifier"].startswith(row["ONNX Source Ops"] + ":OpId_") for row in rows)


def test_loading_is_profiled(tmp_path):
    open_session(saved(DENSE, tmp_path / "m.onnx"), WRITES)
    open_session(tmp_path / "m_ctx.onnx", profiling_level="basic", profiling_file_path=tmp_path / "p.csv")
    assert "INIT" in {row["Message"] for row in rows_of(tmp_path / "p.csv")}


def test_events_reach_the_profile_of_onnx_runtime(tmp_path):
    settings = ort.SessionOptions()
    settings.enable_profiling, settings.profile_file_prefix = True, str(tmp_path / "ort")
    session = hexglass.session(DENSE, settings)
    session.run(None, FEED)
    events = {event["name"]: event for event in json.loads(Path(session.end_profiling()).read_text())}
    assert {"QNN compose", "QNN finalize", "QNN (execute) time"} <= events.keys()
    run, ours = events["model_run"], events["QNN execute"]
    assert run["ts"] <= ours["ts"] <= run["ts"] + run["dur"]
    assert ours["args"]["measured_on"] == "simulator"


@pytest.mark.parametrize(
    ("options", "missing"),
    [
        ({"profiling_level": "basic"}, "profiling_file_path"),
        ({"profiling_file_path": "p.csv"}, "profiling_level"),
        ({"json_qnn_graph_dir": "."}, "dump_json_qnn_graph"),
    ],
)
def test_an_option_that_lacks_its_partner_is_a_warning(capfd, options, missing):
    open_session(DENSE, **options)
    [(_, warning)] = loud(capfd.readouterr().err)
    assert f"does nothing without '{missing}'" in warning


def test_graphs_and_the_op_trace_as_json(tmp_path):
    switches = {"dump_json_qnn_graph": 1, "dump_qnn_ep_input_graph": 1, "enable_framework_op_trace": 1}
    folders = dict.fromkeys(["json_qnn_graph_dir", "dump_qnn_ep_input_graph_dir", "framework_op_trace_dir"], tmp_path)
    proto = split_by_det()[0]
    proto.graph.name = "../up"
    open_session(proto, verify="off", **switches, **folders)
    files = {path.name: json.loads(path.read_text()) for path in tmp_path.iterdir()}
    assert files["___up.0_qnn_ep_input_graph.json"]["op_types"] == ["Det", "Mul", "Sub", "Tanh"]
    trace = files["qnn_op_trace.json"]
    assert [node["op_type"] for node in trace["unsupported_nodes"]] == ["Det"]
    _, last = trace["subgraph_traces"]
    graph = files[f"{last['graph_name']}.json"]["graph"]
    sources = {graph["nodes"][op["dst_name"]]["type"]: op["sources"][0]["name"] for op in last["op_mappings"]}
    assert sources == {"ElementWiseSubtract": "s", "ElementWiseMultiply": "y"}
    assert [graph["tensors"][name]["type"] for name in "dby"] == [0, 0, 1]
    assert files[f"{last['graph_name']}_tensor_log.json"]["summary"]["total_initializer_size_bytes"] == 12


@pytest.mark.parametrize("options", [{"dump_qnn_ir_dlc": 1}, {"backend_type": "ir"}])
def test_a_dlc_is_written_and_the_session_still_runs(tmp_path, options):
    session = open_session(DENSE, dump_qnn_ir_dlc_dir=tmp_path / "dlc", **options)
    assert_like_cpu(session.run(None, FEED), DENSE, FEED)
    [dlc] = (tmp_path / "dlc").iterdir()
    assert dlc.suffix == ".dlc"
    assert zipfile.is_zipfile(dlc)


def test_a_dlc_without_htp(tmp_path):
    options = {"dump_qnn_ir_dlc": 1, "dump_qnn_ir_dlc_dir": tmp_path, "soc_model": "SM7325"}
    session = open_session(DENSE, skip_backend_op_validation=1, **options)
    assert len(list(tmp_path.glob("*.dlc"))) == 1
    with pytest.raises(Exception, match="only writes DLC files"):
        session.run(None, FEED)


@pytest.mark.parametrize("option", ["qnn_saver_path=libQnnSaver.so", "backend_type=saver"])
def test_the_saver_records_a_session_that_gives_right_results(tmp_path, option):
    result = command("run", saved(DENSE, tmp_path / "m.onnx"), "--option", option, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    record = (tmp_path / "saver_output/saver_output.c").read_text()
    assert all(word in record for word in ("FullyConnected", "graphFinalize", "graphExecute"))


@pytest.mark.linux
def test_the_command_gives_cost_by_node_and_a_trace(tmp_path):
    path = saved(DENSE, tmp_path / "m.onnx")
    document = strict_json(command("profile", path, "--json", "--trace", tmp_path / "trace.json").stdout)
    cycles = {node["name"]: node["cycles"] for node in document["nodes"]}
    assert (
        min(cycles["product"], cycles["bend"], document["estimate"]["cycles"], document["estimate"]["ddr_read_bytes"])
        > 0
    )
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["name"]: event["args"]["cycles"] for event in events if event["ph"] == "X"} == cycles
    text = command("profile", path).stdout
    assert "simulator on this CPU, not the NPU" in text
    assert "for QCS9100, since it makes none for the target" in text
