import json

import numpy as np
import onnx
import pytest
from command_line import hexglass, save, strict_json
from graphs import model, normal


@pytest.fixture
def overflowing(tmp_path):
    """With its weights in a file of their own."""
    graph = """g (float[4,32] x) => (float[4,32] y) {
        [grow] a = MatMul(x, w) ["a square"] s = Mul(a, a) [root] r = Sqrt(s) t = Sub(r, x) u = Abs(t) y = Neg(u) }"""
    path = tmp_path / "model.onnx"
    onnx.save(model(graph, w=normal(32, 32, scale=200)), path, save_as_external_data=True)
    return path


def test_ends_with_the_verdict_and_a_cure_that_run_accepts(overflowing):
    result = hexglass("compare", overflowing)
    assert result.returncode == 1, result.stderr
    *_, verdict, _, cure = result.stdout.splitlines()
    assert verdict.startswith("FAILED: FP16 overflow at 'a square' (Mul)")
    assert cure.startswith("cpu_nodes=")
    assert hexglass("run", overflowing, "--option", cure).returncode == 0


def test_json_page_and_report(overflowing, tmp_path):
    page, report = tmp_path / "page.html", tmp_path / "report.json"
    result = hexglass("compare", overflowing, "--json", "--html", page, "--option", f"report_path={report}")
    document = strict_json(result.stdout)
    assert (document["ok"], document["kind"], document["blamed"]) == (False, "FP16 overflow", "a square")
    assert document["cure"]["option"] == "cpu_nodes=" + ";".join(document["cure"]["cpu_nodes"])
    assert "FP16 overflow" in page.read_text()
    assert [node["placement"] for node in json.loads(report.read_text())["nodes"]] == ["npu"] * 6


def test_a_right_model_exits_with_0_and_all_lists_every_node(overflowing, tmp_path):
    np.save(tmp_path / "small.npy", normal(2, 4, 32, scale=0.01))
    result = hexglass("compare", overflowing, "--inputs", tmp_path / "small.npy", "--all")
    assert result.returncode == 0, result.stderr
    assert [line[0] for line in result.stdout.splitlines() if line[:1].isdigit()] == list("123456")
    assert "cpu_nodes" not in result.stdout


def test_fails_loudly_if_the_npu_ran_nothing(tmp_path):
    result = hexglass("compare", save(tmp_path, "g (float[2,2] x) => (float y) { y = Det(x) }"), "--json")
    assert result.returncode == 1
    assert "nothing ran on the NPU" in strict_json(result.stdout)["error"]


def test_a_bad_budget_is_one_line(overflowing):
    result = hexglass("compare", overflowing, "--cure-seconds", "-1")
    assert (result.returncode, result.stderr) == (2, "error: --cure-seconds takes a number of seconds, not -1\n")
