"""No option of the plugin loses a file of the user's."""

import json
import os
import re
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path
from pipes import read_pipe

import onnx
import onnxruntime as ort
import pytest
from graphs import dense, model, normal
from sessions import STRICT, WRITES, assert_like_cpu, open_session, run_application, saved

import hexglass

DENSE, FEED = dense()
PROFILE = {"profiling_level": "basic", "profiling_file_path": "p.csv"}
DUMP = {"DUMP_OUTPUT_DATA": "1", "NAME_FILTER": "bend", "DUMP_DATA_DESTINATION": "files"}
# The options, the config entries, the variables, and the file.
WRITERS = {
    "report": ({"report_path": "r.json"}, {}, {}, "r.json"),
    "csv": (PROFILE, {}, {}, "p.csv"),
    "log": (PROFILE, {}, {}, "p_qnn.log"),
    "schematic": ({"profiling_level": "optrace"}, {}, {}, "*_schematic.bin"),
    "op_trace": ({"enable_framework_op_trace": 1}, {}, {}, "qnn_op_trace.json"),
    "graph": ({"dump_json_qnn_graph": 1}, {}, {}, "*_0.json"),
    "tensor_log": ({"dump_json_qnn_graph": 1}, {}, {}, "*_tensor_log.json"),
    "input_graph": ({"dump_qnn_ep_input_graph": 1}, {}, {}, "*_input_graph.json"),
    "dlc": ({"dump_qnn_ir_dlc": 1}, {}, {}, "*.dlc"),
    "binary": ({}, WRITES, {}, "m_qnn.bin"),
    "tensor": ({}, {}, DUMP, "y.tensorproto"),
    "index": ({}, {}, DUMP, "index.json"),
    "database": ({}, {}, DUMP | {"DUMP_DATA_DESTINATION": "sqlite"}, "*.db"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(dense()[0], "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)


def set_variables(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"ORT_DEBUG_NODE_IO_{name}", value)


@pytest.mark.parametrize("writer", WRITERS)
def test_only_its_own_file_is_replaced(writer, monkeypatch):
    options, entries, variables, pattern = WRITERS[writer]
    set_variables(monkeypatch, variables)

    def create():
        Path("m_ctx.onnx").unlink(missing_ok=True)
        return open_session("m.onnx", entries, **options)

    create().run(None, FEED)
    [path] = Path().glob(pattern)
    Path("elsewhere").mkdir()
    target = path.rename("elsewhere/file")
    path.symlink_to(target)
    target.chmod(0o600)
    os.utime(target, (0, 0))
    create().run(None, FEED)
    assert (path.is_symlink(), stat.S_IMODE(target.stat().st_mode), target.stat().st_mtime > 0) == (True, 0o600, True)

    target.chmod(0o400)
    with pytest.raises(Exception, match=f"{re.escape(path.name)}': it is read-only"):
        create()
    target.chmod(0o600)
    target.write_text("the user's")
    with pytest.raises(Exception, match=f"{re.escape(path.name)}' is not "):
        create()
    assert target.read_text() == "the user's"
    # An empty index no longer vouches for this.
    if writer == "index":
        Path("y.tensorproto").unlink()
    target.write_text("")
    create().run(None, FEED)
    assert target.stat().st_size > 0


@pytest.mark.parametrize("key", ["report_path", "profiling_file_path"])
def test_no_input_is_written_over(key):
    shutil.copy(Path(__file__).parents[1] / "samples/tuning-1.json", "tuning.json")
    Path("hard").hardlink_to("m.data")
    Path("link").symlink_to("m.onnx")
    for path in "./m.onnx", "m.data", "hard", "link", "tuning.json":
        before = Path(path).read_bytes()
        with pytest.raises(Exception, match="would overwrite the input"):
            open_session("m.onnx", profiling_level="basic", tuning_path="tuning.json", **{key: path})
        assert Path(path).read_bytes() == before


def test_a_dangling_link_and_a_pipe_are_written_through():
    Path("link").symlink_to("new/r.json")
    open_session(DENSE, report_path="link")
    assert json.loads(Path("new/r.json").read_text())["partitions"]

    report, rows = read_pipe("report"), read_pipe("rows")
    open_shapes = model("g (float[n] x) => (float[n] y) { y = Tanh(x) }")
    session = open_session(open_shapes, report_path="report", profiling_level="basic", profiling_file_path="rows")
    assert json.loads(report.result(60))["regions"]
    # The report for this shape finds no reader, and must not wait for one.
    session.run(None, {"x": normal(4)})
    del session
    assert (rows.result(60).count(b"Msg Timestamp"), rows.result().count(b",EXECUTE,")) == (1, 1)
    assert Path("report").is_fifo()


def test_another_models_binary_is_kept():
    open_session("m.onnx", WRITES)
    other = saved(dense(seed=1)[0], Path("other.onnx"))
    with pytest.raises(Exception, match=r"'m_qnn\.bin' is the binary of another model, '.*m_ctx\.onnx'"):
        open_session(other, WRITES | {"ep.context_file_path": "m.v2"})
    assert_like_cpu(open_session("m_ctx.onnx", STRICT).run(None, FEED), DENSE, FEED)


def test_the_model_compiler_replaces_a_model_with_its_binary_but_no_input():
    hexglass.session(DENSE)

    def compile_to(path):
        options = ort.SessionOptions()
        options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == hexglass.EP_NAME], {})
        ort.ModelCompiler(options, "m.onnx").compile_to_file(path)

    compile_to("o.onnx")
    compile_to("o.onnx")
    with pytest.raises(Exception, match="would overwrite the input"):
        compile_to("m.data")
    assert_like_cpu(open_session("o.onnx", STRICT).run(None, FEED), DENSE, FEED)


def test_a_group_is_written_again_only_as_a_whole():
    def write(*names):
        for name in names:
            Path(f"{name}_ctx.onnx").unlink(missing_ok=True)
            entries = {"ep.share_ep_contexts": 1, "ep.stop_share_ep_contexts": int(name == names[-1])}
            open_session(saved(DENSE, Path(f"{name}.onnx")), WRITES | entries)

    write("a", "b")
    write("a", "b")
    with pytest.raises(Exception, match=r"another model, '.*b_ctx\.onnx'"):
        write("a")


def test_the_binary_of_qualcomms_provider_is_not_ours():
    run_application("onnxruntime_qnn", [{"model": "m.onnx", "entries": WRITES, "options": {"soc_model": "60"}}])
    Path("m_ctx.onnx").unlink()
    with pytest.raises(Exception, match="is not a context binary that Hexglass wrote"):
        open_session("m.onnx", WRITES)


def test_the_saver_replaces_only_a_recording():
    job = {"model": "m.onnx", "entries": {}, "options": {"qnn_saver_path": "libQnnSaver.so"}}
    Path("saver_output").mkdir()
    for name in "params.bin", "saver_output.c":
        Path("saver_output", name).write_text("the user's")
        with pytest.raises(Exception, match=f"{name}' is not a recording"):
            open_session("m.onnx", **job["options"])
        Path("saver_output", name).unlink()
    run_application("hexglass", [job])
    run_application("hexglass", [job, job])


def test_another_database_is_left_as_it_is(monkeypatch):
    path = Path(f"execution-trace-pid{os.getpid()}.db")
    with closing(sqlite3.connect(path)) as database:
        database.executescript("CREATE TABLE Tensors (Name TEXT)")
    before = path.read_bytes()
    set_variables(monkeypatch, WRITERS["database"][2])
    with pytest.raises(Exception, match="is not the database of a dump"):
        open_session(DENSE)
    assert path.read_bytes() == before


def test_the_cache_removes_and_replaces_only_entries():
    open_session(DENSE, cache_dir="cache")
    [entry] = Path("cache").iterdir()
    entry.unlink()
    entry.symlink_to("../m.data")
    users = {Path("cache/notes.hexglass"): bytes(2**21), Path("cache/.hexglass-notes"): b"mine"}
    for path, content in users.items():
        path.write_bytes(content)
        os.utime(path, (0, 0))
    users[entry] = entry.read_bytes()
    for proto in DENSE, dense(seed=1)[0]:
        open_session(proto, cache_dir="cache", cache_limit_mb=1)
    assert {path: path.read_bytes() for path in users} == users


def test_a_tilde_is_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HEXGLASS_CACHE_DIR", "~/cache")
    set_variables(monkeypatch, DUMP | {"OUTPUT_DIR": "~/dump"})
    open_session(DENSE, dump_json_qnn_graph=1, json_qnn_graph_dir="~/graphs").run(None, FEED)
    with pytest.raises(Exception, match="Give the full path"):
        open_session(DENSE, WRITES | {"ep.context_file_path": "~/o.onnx"})
    assert sorted(path.name for path in Path("home").iterdir()) == ["cache", "dump", "graphs"]
    assert not Path("~").exists()
