"""`hexglass compile` with inputs of several shapes."""

import json
import shutil
import zipfile

import numpy as np
import onnx
import pytest
from command_line import hexglass as command
from generation import on_cpu, sqnr
from graphs import model, normal
from sessions import STRICT, open_session, run_application, saved

import hexglass
from bench import decoders

DECODER = decoders.stock(decoders.TINY)
STEPS = [decoders.feeds(DECODER, decoders.TINY, tokens, held) for tokens, held in ((8, 0), (1, 8), (1, 15))]
MERGED = model(
    """g (float[n,8] x, bool[1] is_cached, float[past,8] past) => (float[n,8] y, float["past + 1",8] present) {
        y, present = If(is_cached) <
            then_branch = t () => (float[] a, float[] b) { a = MatMul(x, w)  b = Concat<axis=0>(past, a) },
            else_branch = e () => (float[] c, float[] d) { c = MatMul(x, w)  d = Tanh(c) }> }""",
    w=normal(8, 8),
)


def compiled(folder, graph, feeds, *flags):
    inputs = []
    for number, feed in enumerate(feeds):
        np.savez(folder / f"in{number}.npz", **feed)
        inputs += ["--inputs", folder / f"in{number}.npz"]
    result = command("compile", saved(graph, folder / "m.onnx"), "-o", folder / "c.onnx", *inputs, *flags)
    assert result.returncode == 0, result.stderr
    return result


def assert_serves(session, graph, feeds):
    for feed in feeds:
        for actual, expected in zip(session.run(None, feed), on_cpu(graph).run(None, feed), strict=True):
            assert actual.shape == expected.shape
            assert sqnr(actual, expected) > 35
    assert hexglass.status(session)["npu_runs"] == len(feeds)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    return folder, json.loads(compiled(folder, DECODER, STEPS, "--json").stdout)


@pytest.mark.parametrize("entries", [{}, STRICT], ids=["default", "strict"])
def test_one_file_serves_each_shape_and_lists_them_for_another(written, tmp_path, entries):
    folder, document = written
    assert [shape["inputs"]["attention_mask"] for shape in document["shapes"]] == [[1, 8], [1, 9], [1, 16]]
    session = open_session(folder / "c.onnx", entries, report_path=tmp_path / "report.json")
    assert_serves(session, DECODER, STEPS * 2)
    with pytest.raises(
        Exception, match=r"not precompiled for .*\[1,3\].* It serves: .*\[1,8\].*; .*\[1,9\].*; .*\[1,16\]"
    ):
        session.run(None, decoders.feeds(DECODER, decoders.TINY, 1, 2))
    assert json.loads((tmp_path / "report.json").read_bytes())["error"]["cause"] == "shapes"
    session.run(None, STEPS[0])


def test_inspect_shows_each_binary_and_each_member_loads_in_the_incumbent(written, tmp_path):
    folder, _ = written
    assert len(json.loads(command("inspect", folder / "c.onnx", "--json").stdout)["binaries"]) == 3
    member = zipfile.ZipFile(folder / "c_qnn.bin").extract("shape1.onnx", tmp_path)
    job = {"model": member, "entries": {}, "options": {}, "inputs": folder / "in1.npz", "outputs": tmp_path / "y.npz"}
    run_application("onnxruntime_qnn", [job])
    assert sqnr(np.load(tmp_path / "y.npz")["arr_0"], on_cpu(DECODER).run(None, STEPS[1])[0]) > 35


def _set_notes(path, change):
    proto = onnx.load(path)
    notes = next(each for each in proto.graph.node[0].attribute if each.name == "notes")
    notes.s = change(notes.s)
    onnx.save(proto, path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path, archive: archive.unlink(), "is missing"),
        (lambda path, archive: archive.write_bytes(archive.read_bytes()[:-100]), "truncated, or from another model"),
        (lambda path, archive: archive.write_bytes(bytes(999) + archive.read_bytes()[999:]), "is damaged"),
        (lambda path, archive: _set_notes(path, lambda text: text[:-9]), "'notes' is damaged"),
        (lambda path, archive: _set_notes(path, lambda text: text.replace(b'n": 1', b'n": 2')), "newer Hexglass"),
    ],
    ids=["missing", "cut", "overwritten", "notes", "version"],
)
def test_damage_is_named(written, tmp_path, damage, message):
    folder = shutil.copytree(written[0], tmp_path / "copy")
    damage(folder / "c.onnx", folder / "c_qnn.bin")
    with pytest.raises(Exception, match=message):
        open_session(folder / "c.onnx").run(None, STEPS[0])


def test_a_merged_decoder_is_compiled_for_each_branch_and_can_be_compiled_again(tmp_path):
    feeds = [
        {"x": normal(3, 8), "is_cached": np.array([False]), "past": normal(0, 8)},
        {"x": normal(1, 8), "is_cached": np.array([True]), "past": normal(3, 8)},
    ]
    for flags in [], [], ["--embed"]:
        assert compiled(tmp_path, MERGED, feeds, *flags).stdout.count("Shapes") == 2
    session = open_session((tmp_path / "c.onnx").read_bytes())
    assert_serves(session, MERGED, feeds)
    with pytest.raises(Exception, match=r"not precompiled for .*'is_cached' = 0"):
        session.run(None, feeds[1] | {"is_cached": np.array([False])})


def test_a_merged_decoder_gets_no_advice_that_would_be_refused(tmp_path):
    result = command(
        "compile", saved(MERGED, tmp_path / "m.onnx"), "-o", tmp_path / "c.onnx", "--dim", "n=1", "--dim", "past=3"
    )
    assert (result.returncode, "--dim" in result.stderr, "--inputs" in result.stderr) == (1, False, True)
