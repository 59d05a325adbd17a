"""No command loses a file of the user's."""

import json
import shutil
import stat
from pathlib import Path
from pipes import read_pipe

import numpy as np
import onnx
import pytest
from graphs import dense, model
from sessions import STRICT, assert_like_cpu, open_session

from hexglass.cli.commands import app
from hexglass.model.loading import load_model
from hexglass.testing.artifacts import leave_artifacts
from hexglass.testing.harness import Attempt

DENSE, FEED = dense()
SAMPLES = Path(__file__).parents[1] / "samples"
WRITERS = [
    "explain --html",
    "compare --html",
    "profile --trace",
    "tune --budget 0 -o",
    "compile --embed -o",
    "run --option report_path=",
    "run --option profiling_level=basic --option profiling_file_path=",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(dense()[0], "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    np.savez("in.npz", **FEED)
    onnx.save(model("g (float[2] x) => (float[2] y) { y = Mul(x, x) }"), "bad.onnx")
    np.savez("large.npz", x=np.float32([1, 5000]))


@pytest.fixture
def command(capfd):
    """Gives the status and the errors. In this process, since there are many and most end at once."""

    def run(line):
        status = app(line.split(), standalone_mode=False)
        return status or 0, capfd.readouterr().err

    return run


def line_for(writer, path):
    name, flags = writer.split(maxsplit=1)
    return f"{name} m.onnx --inputs in.npz {flags}{'' if flags.endswith('=') else ' '}{path}"


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def refuses(command):
    def check(line, named, words=""):
        before = snapshot()
        # Work that had started would have failed on the chip.
        status, error = command(f"{line} --soc Z80")
        assert (status, named in error, words in error, "Z80" in error) == (2, True, True, False), error
        assert snapshot() == before

    return check


@pytest.mark.parametrize("writer", WRITERS)
def test_inputs_and_other_files_are_refused_before_the_work(refuses, writer):
    Path("link").symlink_to("m.data")
    Path("hard").hardlink_to("m.onnx")
    for path in "m.onnx", "m.data", "in.npz", "link", "hard", f"../{Path.cwd().name}/m.onnx":
        refuses(line_for(writer, path), path, "which is an input")
    Path("notes").write_text('{"format": "mine", "about": "hexglass-report hexglass-trace hexglass-tuning"}')
    refuses(line_for(writer, "notes"), "notes", "is not a")
    Path("locked").touch(0o444)
    refuses(line_for(writer, "locked"), "locked", "read-only")
    refuses(line_for(writer, "notes/below"), "notes/below", "Not a directory")


@pytest.mark.parametrize("writer", WRITERS)
def test_its_own_file_is_replaced_through_a_link_and_stays_private(command, writer):
    Path("link").symlink_to("new/out")
    assert command(line_for(writer, "link"))[0] == 0
    Path("new/out").chmod(0o600)
    written = Path("new/out").stat().st_mtime_ns
    assert command(line_for(writer, "link"))[0] == 0
    status = Path("new/out").stat()
    assert (Path("link").is_symlink(), stat.S_IMODE(status.st_mode), status.st_mtime_ns > written) == (
        True,
        0o600,
        True,
    )


def test_a_file_of_another_purpose_and_one_name_for_two_are_refused(command, refuses):
    shutil.copy(SAMPLES / "tuning-1.json", "tuning.json")
    refuses("profile m.onnx --trace tuning.json", "tuning.json", "is not a trace")
    refuses("explain m.onnx --html tuning.json --option tuning_path=./tuning.json", "tuning.json", "is an input")
    refuses("explain m.onnx --html out --option report_path=./out", "out", "two outputs")
    assert command("tune m.onnx --budget 0 -o tuning.json")[0] == 0


@pytest.mark.parametrize(
    ("writer", "start"),
    [("explain --html", b"<!DOCTYPE"), ("compile --embed -o", b"\x08"), ("run --option report_path=", b"{")],
)
def test_a_pipe_is_written_through(command, writer, start):
    content = read_pipe("pipe")
    assert command(line_for(writer, "pipe"))[0] == 0
    assert (content.result(60).startswith(start), Path("pipe").is_fifo()) == (True, True)


def test_a_descriptor_keeps_what_it_has_been_given(command):
    with Path("log").open("wb", buffering=0) as log:
        log.write(b"before\n")
        assert command(f"profile m.onnx --trace /dev/fd/{log.fileno()}")[0] == 0
        log.write(b"\nafter")
    before, trace, after = Path("log").read_text().splitlines()
    assert (before, "traceEvents" in json.loads(trace), after) == ("before", True, "after")


def test_a_tilde_is_the_home_folder(command, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert command("explain m.onnx --html=~/page.html --option report_path=~/r.json --option cache_dir=~/hc")[0] == 0
    assert sorted(path.name for path in Path("home").iterdir()) == ["hc", "page.html", "r.json"]
    assert not Path("~").exists()


def test_a_binary_belongs_to_the_model_that_names_it(command, refuses):
    assert command("compile m.onnx -o o.onnx")[0] == 0
    refuses("compile bad.onnx -o o.v2", "o_qnn.bin", "another model")
    refuses("compile o.onnx -o o.v2", "o.onnx", "is precompiled")
    assert_like_cpu(open_session("o.onnx", STRICT).run(None, FEED), DENSE, FEED)
    assert command("compile bad.onnx -o o.onnx")[0] == 0
    Path("o.onnx").unlink()
    assert command("compile m.onnx -o o.v2")[0] == 0
    Path("p_qnn.bin").write_bytes(bytes(100))
    refuses("compile m.onnx -o p.onnx", "p_qnn.bin", "is not a context binary")


@pytest.mark.parametrize(
    "name", ["model.onnx", "report.json", "bug_report.txt", "test_data_set_0/input_3.pb", "actual/output_0.pb"]
)
def test_reduce_refuses_a_folder_with_the_users_files(refuses, name):
    proto = DENSE if name == "model.onnx" else onnx.numpy_helper.from_array(FEED["x"], "x")
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(proto.SerializeToString())
    refuses("reduce bad.onnx --inputs large.npz -o .", name, "is not a")


def test_reduce_replaces_its_own_case_until_the_user_changes_it(command, refuses):
    line = "reduce bad.onnx --inputs large.npz -o out --budget 0.1"
    assert command(line)[0] == 1
    tensor = onnx.load_tensor("out/test_data_set_0/input_0.pb")
    tensor.raw_data = bytes(len(tensor.raw_data))
    onnx.save_tensor(tensor, "out/test_data_set_0/input_0.pb")
    refuses(line, "input_0.pb")
    Path("out/test_data_set_0/input_0.pb").unlink()
    assert command(line)[0] == 1
    refuses("reduce bad.onnx --inputs out -o out", "test_data_set_0", "is an input")

    # Without seals, the bug report tells whose the files are.
    for file in Path("out/model.onnx"), *Path("out").glob("*/*.pb"):
        file.write_bytes(file.read_bytes()[:-43])
    reduced = Path("out/model.onnx").read_bytes()
    onnx.save(DENSE, "out/model.onnx")
    refuses(line, "model.onnx")
    Path("out/model.onnx").write_bytes(reduced)
    assert command(line)[0] == 1


def test_the_fixture_keeps_what_the_user_put_among_its_artifacts():
    attempt = Attempt(load_model(Path("m.onnx")), {})
    for _ in range(2):
        assert leave_artifacts(attempt, Path("artifacts"), "t.py::test").startswith("hexglass compare")
    [path] = Path("artifacts").glob("*/model.onnx")
    shutil.copy("bad.onnx", path)
    before = snapshot()
    assert "model.onnx is not a file of an earlier case" in leave_artifacts(attempt, Path("artifacts"), "t.py::test")
    assert snapshot() == before


def test_dump_follows_links_keeps_permissions_and_spares_inputs(command, refuses):
    assert command("dump m.onnx -o d")[0] == 0
    Path("d/CPU_x.tensorproto").rename("x.pb")
    Path("d/CPU_x.tensorproto").symlink_to("../x.pb")
    Path("d/QNN_y.tensorproto").chmod(0o600)
    assert command("dump m.onnx -o d --inputs in.npz")[0] == 0
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(onnx.load_tensor("x.pb")), FEED["x"])
    assert stat.S_IMODE(Path("d/QNN_y.tensorproto").stat().st_mode) == 0o600
    refuses("dump m.onnx -o d --inputs x.pb", "x.pb", "is an input")
    Path("d/QNN_y.tensorproto").write_text("mine")
    refuses("dump m.onnx -o d", "QNN_y.tensorproto", "is not from an earlier dump")
