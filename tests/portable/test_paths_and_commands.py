"""Every command and every option that takes a path, on Linux and under Wine, in a folder with an awkward name."""

import json
import os
import sqlite3
import sys
import threading
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import hexglass, strict_json
from graphs import dense, model, normal
from sessions import STRICT, WRITES, assert_like_cpu, open_session

from hexglass import status
from hexglass.tools.tuning import Choices

DENSE, FEED = dense()


@pytest.fixture
def folder(tmp_path):
    """On Windows its path has a drive letter and backslashes."""
    path = tmp_path / "模型 and more"
    path.mkdir()
    onnx.save(dense()[0], path / "网络.onnx", save_as_external_data=True, location="权重.bin", size_threshold=0)
    np.savez(path / "样本.npz", x=[normal(4, 16, seed=seed) for seed in range(8)])
    return path


def succeeds(*arguments, status=0):
    result = hexglass(*arguments, "--json", encoding="utf-8")
    assert result.returncode == status, result.stdout + result.stderr
    return strict_json(result.stdout)


@pytest.mark.parametrize(
    ("command", "flag", "name"),
    [
        ("explain", "--html", "页面.html"),
        ("compare", "--html", "页面.html"),
        ("dump", "-o", "转储"),
        ("profile", "--trace", "跟踪.json"),
        pytest.param("tune", "-o", "调优.json", marks=pytest.mark.linux),
        ("quantize", "-o", "量化.onnx"),
    ],
)
def test_a_command_writes_its_file_and_replaces_it(folder, command, flag, name):
    budget = ["--budget", 0] if command == "tune" else []
    for _ in range(2):
        succeeds(command, folder / "网络.onnx", "--inputs", folder / "样本.npz", flag, folder / name, *budget)
    assert {path.name for path in folder.iterdir()} == {"网络.onnx", "权重.bin", "样本.npz", name}


def test_tune_refuses_where_the_compiler_makes_no_estimate(folder):
    has_estimate = succeeds("profile", folder / "网络.onnx")["estimate"] is not None
    assert has_estimate == (sys.platform != "win32")
    document = succeeds("tune", folder / "网络.onnx", "-o", folder / "调优.json", status=0 if has_estimate else 2)
    assert (folder / "调优.json").exists() == has_estimate
    assert has_estimate or "makes no estimate" in document["error"]


def test_run_prints_the_path_whatever_the_encoding_of_its_output(folder):
    result = hexglass("run", folder / "网络.onnx", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="cp1252")
    assert result.returncode == 0, result.stderr
    assert "Agrees with the CPU" in result.stdout
    assert "LIBNATIVE" not in result.stdout


def test_compile_and_inspect(folder):
    for _ in range(2):
        succeeds("compile", folder / "网络.onnx", "-o", folder / "预编译.onnx")
    assert succeeds("inspect", folder / "预编译.onnx")["binaries"][0]["file"] == str(folder / "预编译_qnn.bin")
    assert_like_cpu(open_session(folder / "预编译.onnx", STRICT).run(None, FEED), DENSE, FEED)


def test_reduce_survives_a_crash_of_the_backend(folder, shim):
    backend = f"backend_path={shim(abort_op='Tanh')['backend_path']}"
    succeeds("reduce", folder / "网络.onnx", "-o", folder / "缩小", "--option", backend, "--budget", 20, status=1)
    assert "Tanh" in [node.op_type for node in onnx.load(folder / "缩小" / "model.onnx").graph.node]


def test_doctor():
    document = succeeds("doctor")
    assert document["backend"]["simulator"]
    assert document["sqnr_db"] > 30


def test_errors_name_the_path(folder):
    assert "没有.onnx" in succeeds("run", folder / "没有.onnx", status=2)["error"]
    assert "is an input" in succeeds("explain", folder / "网络.onnx", "--html", folder / "权重.bin", status=2)["error"]
    with pytest.raises(Exception, match=r"权重\.bin"):
        open_session(folder / "网络.onnx", report_path=folder / "权重.bin")


def test_options_that_write(folder):
    options = {
        "report_path": folder / "报告.json",
        "cache_dir": folder / "缓存",
        "profiling_level": "detailed",
        "profiling_file_path": folder / "剖析.csv",
        "dump_json_qnn_graph": 1,
        "json_qnn_graph_dir": folder / "图",
        "dump_qnn_ir_dlc": 1,
        "dump_qnn_ir_dlc_dir": folder / "容器",
    }
    for _ in range(2):
        session = open_session(folder / "网络.onnx", STRICT, **options)
        assert_like_cpu(session.run(None, FEED), DENSE, FEED)
    assert status(session)["npu_runs"] == 1
    assert json.loads((folder / "报告.json").read_bytes())["partitions"]
    assert all((folder / name).stat().st_size for name in ("剖析.csv", "剖析_qnn.log"))
    assert all(any((folder / name).iterdir()) for name in ("缓存", "图", "容器"))


def test_options_that_read(folder):
    (folder / "亲和.json").write_text('{"op_type": {"Tanh": "cpu"}}')
    open_session(folder / "网络.onnx", report_path=folder / "r.json")
    fingerprint = json.loads((folder / "r.json").read_bytes())["fingerprint"]
    tuning = {"format": "hexglass-tuning", "version": 1, "fingerprints": [fingerprint], "soc_model": 60}
    (folder / "调优.json").write_text(json.dumps(tuning | {"choices": asdict(Choices())}))
    options = {
        "op_affinity": folder / "亲和.json",
        "tuning_path": folder / "调优.json",
        "report_path": folder / "r.json",
    }
    open_session(folder / "网络.onnx", **options)
    assert [node["placement"] for node in json.loads((folder / "r.json").read_bytes())["nodes"]] == ["npu", "cpu"]


@pytest.mark.parametrize("entries", [{}, {"ep.context_embed_mode": 1}])
def test_a_session_writes_a_precompiled_model(folder, entries):
    open_session(folder / "网络.onnx", WRITES | entries | {"ep.context_file_path": folder / "上下文.onnx"})
    assert_like_cpu(open_session(folder / "上下文.onnx", STRICT).run(None, FEED), DENSE, FEED)


def test_a_model_for_several_chips(folder):
    open_session(folder / "网络.onnx", WRITES, soc_model="SM8550,SM8650")
    assert len(succeeds("inspect", folder / "网络_ctx.onnx")["binaries"]) == 2


@pytest.mark.parametrize("path", [r"C:\ops\pack.dll", "d:/ops/pack.dll"])
def test_an_op_package_may_have_a_drive_letter(npu, device, path):
    proto = model("g (float[4] x) => (float[4] y) { y = Celu<alpha=1.0>(x) }")
    npu.assert_matches_cpu(proto, options={"op_packages": f"Celu:{path}:Entry", **device.options})
    assert f"package {path} Entry -" in device.calls()


FORBIDDEN = model(
    'g (float[4] aux) => (float[4] "a:b*?<c>") { NUL = Tanh(aux)  com1 = Abs(NUL)  "a:b*?<c>" = Neg(com1) }'
)


def test_names_that_windows_forbids_are_escaped_in_dumps(folder, monkeypatch):
    for name, value in {"DUMP_INPUT_DATA": 1, "DUMP_OUTPUT_DATA": 1, "OUTPUT_DIR": folder / "值"}.items():
        monkeypatch.setenv(f"ORT_DEBUG_NODE_IO_{name}", str(value))
    options = {"ORT_DEBUG_NODE_IO_DUMP_DATA_DESTINATION": "files", "ORT_DEBUG_NODE_IO_OP_TYPE_FILTER": "Tanh;Abs;Neg"}
    for name, value in options.items():
        monkeypatch.setenv(name, value)
    open_session(FORBIDDEN, STRICT).run(None, {"aux": normal(4)})
    entries = json.loads((folder / "值" / "index.json").read_bytes())["tensors"]
    assert {entry["name"] for entry in entries} == {"aux", "NUL", "com1", "a:b*?<c>"}
    for entry in entries:
        assert onnx.load_tensor(folder / "值" / entry["file"]).name == entry["name"]
        assert sys.platform != "win32" or not Path(entry["file"]).is_reserved()


def test_a_dump_to_sqlite(folder):
    options = {"node_io_dump_output_data": 1, "node_io_dump_data_destination": "sqlite"}
    open_session(DENSE, STRICT, node_io_sqlite_db_prefix=folder / "库", **options).run(None, FEED)
    [path] = folder.glob("库-pid*.db")
    with closing(sqlite3.connect(path)) as database:
        assert ("y",) in database.execute("SELECT Name FROM Tensors").fetchall()


def test_a_reader_sees_only_whole_reports(folder):
    path, seen, is_over = folder / "报告.json", [], threading.Event()
    open_session(DENSE, report_path=path)

    def read():
        while not is_over.wait(0.002):
            try:
                seen.append(path.read_bytes())
            except PermissionError:  # Windows says so during the very rename.
                continue

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for _ in range(8):
            open_session(DENSE, report_path=path)
    finally:
        is_over.set()
        reader.join()
    assert seen
    assert all(json.loads(content)["partitions"] for content in set(seen))
    assert not list(folder.glob(".hexglass*"))
