import json
import os
import re
import resource
from contextlib import nullcontext

import numpy as np
import onnx
import pytest
from command_line import hexglass, parse, save, strict_json

from hexglass.errors import HexglassError, NpuError
from hexglass.model.loading import Model
from hexglass.model.workload import Workload
from hexglass.tools.dumping.both_sides import dump_workload

PAIR = "g (float[4] x) => (float[4] y) { a = Tanh(x)  y = Neg(a) }"
X = np.array([0.1, -0.7, 1.3, 2], "f")


def dump(graph, folder, samples=({"x": X},), **options):
    proto = parse(graph) if isinstance(graph, str) else graph
    return dump_workload(Workload(Model(proto), list(samples)), options, folder, nullcontext)


def entries(folder):
    return {
        (each["provider"], each["name"]): each for each in json.loads((folder / "index.json").read_text())["tensors"]
    }


def values(folder):
    return {
        key: onnx.numpy_helper.to_array(onnx.load_tensor(folder / entry["file"], format="protobuf"))
        for key, entry in entries(folder).items()
    }


def test_both_sides_of_every_node_whatever_the_users_variables(tmp_path):
    graph = "g (float[2,2] x) => (float y) <float[2] w = {2, 3}> { a = Tanh(x)  [scale] b = Mul(a, w)  y = Det(b) }"
    np.save(tmp_path / "x.npy", X.reshape(2, 2))
    environment = {**os.environ, "ORT_DEBUG_NODE_IO_NAME_FILTER": "a", "ORT_DEBUG_NODE_IO_DUMP_STATISTICS_DATA": "1"}
    out = tmp_path / "new" / "out"
    result = hexglass("dump", save(tmp_path, graph), "-o", out, "--inputs", tmp_path / "x.npy", env=environment)
    assert (result.returncode, result.stdout.split()[0]) == (0, "Model")
    assert "CPU_ files only, but for values shared with the NPU: 'y'" in result.stdout
    stems = [*(f"CPU_{name}" for name in "abwxy"), *(f"QNN_{name}" for name in "abwx")]
    assert sorted(path.name for path in out.iterdir()) == [*(f"{stem}.tensorproto" for stem in stems), "index.json"]
    found, index = values(out), entries(out)
    np.testing.assert_allclose(found["CPU", "b"], np.tanh(X.reshape(2, 2)) * [2, 3], rtol=1e-6)
    np.testing.assert_allclose(found["QNN", "b"], found["CPU", "b"], rtol=0.01)
    assert not np.array_equal(found["QNN", "b"], found["CPU", "b"]), "FP16 rounds"
    for name in "abwx":
        assert {**index["QNN", name], "provider": "CPU", "file": f"CPU_{name}.tensorproto"} == index["CPU", name]


def test_awkward_names_get_distinct_files_that_pair_up(tmp_path):
    names = ["a:b", "a;b", "a/b", "a.b", "A_b", "../../up", "é", "ü", "n" * 300, "n" * 301]
    graph = parse("g (float[4] x) => (float[4] y) <float one = {1}> { y = Neg(x) }")
    graph.graph.node[0].input[0] = names[-1]
    for position, (before, name) in enumerate(zip(["x", *names], names, strict=False)):
        graph.graph.node.insert(position, onnx.helper.make_node("Add", [before, "one"], [name], f"n{position}"))
    dump(graph, tmp_path / "out", cpu_nodes="n0;n1")
    found, index = values(tmp_path / "out"), entries(tmp_path / "out")
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]
    assert len({entry["file"].lower() for entry in index.values()}) == len(index)
    assert ("QNN", "a:b") not in index
    for count, name in enumerate(names, start=1):
        np.testing.assert_allclose(found["CPU", name], X + count, rtol=1e-6)
    for count, name in enumerate(names[1:], start=2):
        np.testing.assert_allclose(found["QNN", name], X + count, atol=0.05)
        assert index["QNN", name]["file"][3:] == index["CPU", name]["file"][3:]


def test_samples_get_a_folder_each_and_a_new_dump_replaces_only_the_old(tmp_path):
    out = tmp_path / "out"
    np.save(tmp_path / "x.npy", np.stack([X, -X]))
    result = hexglass("dump", save(tmp_path, PAIR), "-o", out, "--inputs", tmp_path / "x.npy", "--json")
    assert strict_json(result.stdout)["indexes"] == [str(out / f"sample_{n}" / "index.json") for n in (0, 1)]
    for folder, x in ("sample_0", X), ("sample_1", -X):
        for side in "CPU", "QNN":
            np.testing.assert_allclose(values(out / folder)[side, "a"], np.tanh(x), rtol=0.01)

    (out / "sample_1" / "CPU_mine.tensorproto").write_text("mine")
    dump("g (float[4] x) => (float[4] z) { z = Abs(x) }", out)
    left = {str(path.relative_to(out)) for path in out.rglob("*")}
    assert left - {entry["file"] for entry in entries(out).values()} == {
        "index.json",
        "sample_1",
        "sample_1/CPU_mine.tensorproto",
    }


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("index.json", "[1]"),
        ("index.json", '{"format": "hexglass-dump", "version": 1, "tensors": [{"file": "../other.tensorproto"}]}'),
        ("CPU_a.tensorproto", "mine"),
    ],
)
def test_a_file_of_the_users_is_not_overwritten(tmp_path, file, content):
    (tmp_path / file).write_text(content)
    with pytest.raises(HexglassError, match=f"{file} is not .* dump; remove it"):
        dump(PAIR, tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {file: content}


@pytest.mark.parametrize("on_cpu", ["", "big"], ids=["the NPU's file", "the CPU's file"])
def test_no_room_is_one_line_and_status_2_and_keeps_the_earlier_dump(tmp_path, on_cpu):
    out = tmp_path / "out"
    dump(PAIR, out)
    before = {path: path.read_bytes() for path in out.iterdir()}
    graph = "g (float[128,1] x, float[128] v) => (float[128,128] big, float[128] y) { big = Add(x, v)  y = Neg(v) }"
    result = hexglass(
        *("dump", save(tmp_path, graph), "-o", out, "--option", f"cpu_nodes={on_cpu}"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert result.returncode == 2
    assert re.fullmatch(
        rf"error: .*cannot write .*{re.escape(str(out))}.*: File too large\.?", result.stderr.splitlines()[-1]
    )
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_the_environment_is_left_alone_while_the_dump_is_made(tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DEBUG_NODE_IO_NAME_FILTER", "a")
    with monkeypatch.context() as patch:
        patch.setattr(os, "putenv", lambda *_: pytest.fail("the environment was edited"))
        dump(PAIR, tmp_path)
    assert (tmp_path / "QNN_y.tensorproto").exists()


def test_the_plugins_own_dump_options_are_refused(tmp_path):
    with pytest.raises(HexglassError, match="cannot take node_io_name_filter"):
        dump(PAIR, tmp_path, node_io_name_filter="a")


def test_the_folder_need_not_be_named_in_utf8(tmp_path):
    out = tmp_path / os.fsdecode(b"caf\xe9")
    dump(PAIR, out)
    assert (out / "QNN_y.tensorproto").exists()


def test_values_that_the_cpu_cannot_give_are_named(tmp_path):
    graph = """g (float[4] x, bool flag) => (float[4] y) { a = Tanh(x)  list = SequenceConstruct(a, a)
        half = Cast<to=16>(a)  y = If(flag) <
            then_branch = t () => (float[4] b) { b = Cast<to=1>(half) },
            else_branch = e () => (float[8] c) { c = ConcatFromSequence<axis=0>(list) }> }"""
    written = dump(graph, tmp_path, [{"x": X, "flag": np.array(True)}])
    assert sorted(written.without_cpu_file) == ["b", "c", "half", "list"]
    assert {("QNN", "a"), ("CPU", "a"), ("CPU", "y")} <= entries(tmp_path).keys()


def test_it_fails_if_nothing_runs_on_the_npu(tmp_path):
    with pytest.raises(NpuError, match="nothing ran on the NPU"):
        dump(PAIR, tmp_path, cpu_nodes="a;y")
    assert not any(tmp_path.iterdir())
