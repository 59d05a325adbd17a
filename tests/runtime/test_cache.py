import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import dense, model, normal
from logs import loud
from sessions import WRITES, assert_like_cpu, open_session, run_application, saved

DENSE, FEED = dense()


def from_cache(npu, proto=DENSE, feed=FEED, **options):
    [partition] = npu.assert_matches_cpu(proto, feed, options=options).report["partitions"]
    return partition["from_cache"]


def test_a_second_session_compiles_nothing(npu, shim, tmp_path):
    assert not from_cache(npu, cache_dir=tmp_path / "cache", soc_model=77, **shim())
    estimate = npu.report["partitions"][0]["estimate"]
    assert from_cache(npu, cache_dir=tmp_path / "cache", soc_model=77, **shim(fail="QnnGraph_finalize"))
    assert npu.report["partitions"][0]["estimate"] == estimate


def test_the_environment_names_the_folder_unless_the_option_does(npu, monkeypatch, tmp_path):
    monkeypatch.setenv("HEXGLASS_CACHE_DIR", str(tmp_path / "cache"))
    assert [from_cache(npu), from_cache(npu), from_cache(npu, cache_dir="")] == [False, True, False]


def test_the_key_covers_weights_chip_and_options_but_not_node_names(npu, tmp_path):
    cache = {"cache_dir": tmp_path / "cache"}
    from_cache(npu, **cache)
    assert not from_cache(npu, dense(seed=1)[0], **cache)
    for options in {"soc_model": "SM8650"}, {"vtcm_mb": 2}, {"htp_graph_finalization_optimization_mode": 3}:
        assert not from_cache(npu, **cache, **options)
    renamed = dense()[0]
    renamed.graph.node[0].name = "other"
    assert from_cache(npu, renamed, **cache)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[:70],
        lambda data: data[:-9],
        lambda data: data[:-9] + b"\xff" * 9,
        lambda data: data.replace(b"version", b"verzion"),
    ],
)
def test_a_damaged_entry_is_made_anew(npu, tmp_path, spoil):
    from_cache(npu, cache_dir=tmp_path / "cache")
    [entry] = (tmp_path / "cache").iterdir()
    entry.write_bytes(spoil(entry.read_bytes()))
    assert [from_cache(npu, cache_dir=tmp_path / "cache") for _ in range(2)] == [False, True]


def test_the_entries_used_longest_ago_make_room(npu, tmp_path):
    def opens(seed):
        proto = model(
            "g (float[1, 400] x) => (float[1, 400] y) { y = MatMul(x, w) }", w=normal(400, 400, scale=0.05, seed=seed)
        )
        return from_cache(npu, proto, {"x": normal(1, 400)}, cache_dir=tmp_path / "cache", cache_limit_mb=1)

    (tmp_path / "cache").mkdir()
    for name in "notes.txt", ".hexglass-1-dead.tmp":
        (tmp_path / "cache" / name).write_text("old")
        os.utime(tmp_path / "cache" / name, (0, 0))
    assert [opens(seed) for seed in (0, 1, 0, 2, 0, 1)] == [False, False, True, False, True, False]
    assert sorted(file.suffix for file in (tmp_path / "cache").iterdir()) == [".hexglass", ".hexglass", ".txt"]


def test_a_folder_that_cannot_be_written_is_a_warning(npu, capfd):
    assert not from_cache(npu, cache_dir=f"{__file__}/cache")
    [(_, warning)] = loud(capfd.readouterr().err)
    assert "'cache_dir' keeps nothing" in warning


def test_the_verdict_on_a_failing_node_is_kept(npu, shim, tmp_path):
    options = {"cache_dir": tmp_path / "cache"}
    npu.assert_matches_cpu(DENSE, FEED, on_cpu=["bend"], options=options | shim(fail_op="Tanh"))
    npu.assert_matches_cpu(DENSE, FEED, on_cpu=["bend"], options=options | shim(fail_op="", abort_op="Tanh"))


def test_several_processes_at_once(tmp_path):
    np.savez(tmp_path / "in.npz", **FEED)
    models = [saved(dense(seed)[0], tmp_path / f"{seed}.onnx") for seed in range(3)]

    def application(number):
        options = {"cache_dir": tmp_path / "cache", "report_path": tmp_path / f"{number}.json"}
        job = {"entries": {}, "options": options, "inputs": tmp_path / "in.npz", "outputs": tmp_path / f"{number}.npz"}
        run_application("hexglass", [job | {"model": path} for path in [*models, models[0]]])
        assert json.loads(options["report_path"].read_text())["partitions"][0]["from_cache"]
        assert_like_cpu(np.load(job["outputs"]).values(), DENSE, FEED)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(application, range(4)))
    assert len(list((tmp_path / "cache").iterdir())) == 3


@pytest.mark.parametrize("way", ["cache", "export"])
def test_a_partition_of_constants_alone_is_not_saved(tmp_path, way):
    """ONNX Runtime folds no DequantizeLinear, and HTP cannot save a graph that has no input."""
    graph = """g (float[2,2] x) => (float[] y, float[4] z) {
        y = Det(x)  d = DequantizeLinear(q, scale)  z = Sin(d) }"""
    graph, feed = model(graph, q=np.uint8([1, 2, 3, 4]), scale=np.float32(0.1)), {"x": normal(2, 2)}
    path = saved(graph, tmp_path / "m.onnx")
    session = open_session(path, WRITES) if way == "export" else open_session(path, cache_dir=tmp_path / "cache")
    assert_like_cpu(session.run(None, feed), graph, feed)
