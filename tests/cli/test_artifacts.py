"""What a test that uses `npu` leaves behind, seen from a project that has only installed Hexglass."""

import json
import shlex

import numpy as np
import onnx
import pytest

USER_TESTS = """
import numpy as np, pytest
from hypothesis import given, settings, strategies as st

def square(length=2):
    return f'''<ir_version: 9, opset_import: ["": 18]>
        g (float[{length}] x) => (float[{length}] y) {{ y = Mul(x, x) }}'''

@pytest.mark.parametrize("label", ["../a b", "../a/b"])
def test_overflow(npu, label):
    npu.assert_matches_cpu(square(), {"x": [1, 5000]}, options={"verify": "off"})

def test_later_assertion(npu):
    assert npu.session(square()).run(None, {"x": np.float32([2, 3])})[0].sum() == 0

def test_refused(npu):
    npu.session(square(), vtcm_mb="much")

@settings(database=None, deadline=None, derandomize=True, suppress_health_check=["function_scoped_fixture"])
@given(length=st.integers(1, 9))
def test_property(npu, length):
    assert npu.assert_matches_cpu(square(length)).outputs["y"].size < 4

@pytest.mark.xfail
def test_known(npu):
    npu.assert_matches_cpu(square(), {"x": [1, 5000]})

def test_passes(npu):
    npu.assert_matches_cpu(square())
"""


def tensor(path):
    return onnx.numpy_helper.to_array(onnx.load_tensor(path))


def test_each_failing_test_leaves_a_folder_and_a_command(pytester):
    pytester.makepyfile(USER_TESTS)
    result = pytester.runpytest_subprocess("--numprocesses=1", "--tb=no")
    result.assert_outcomes(failed=5, passed=1, xfailed=1)
    root = pytester.path / "npu-artifacts"
    assert (root / ".gitignore").read_text() == "*\n"
    later, overflow, namesake, shrunk, refused = sorted(root.glob("test_*"))
    assert overflow.name.startswith("test_overflow-")
    assert namesake.name.startswith("test_overflow-")

    np.testing.assert_array_equal(tensor(overflow / "test_data_set_0/input_0.pb"), [1, 5000])
    np.testing.assert_array_equal(tensor(overflow / "test_data_set_0/output_0.pb"), [1, 25e6])
    assert 6e4 < tensor(overflow / "actual/output_0.pb")[1] < 2e5
    [op] = json.loads((overflow / "report.json").read_text())["partitions"][0]["ops"]
    assert op["text"] in (overflow / "qnn_graph.txt").read_text()
    command = f"hexglass compare {overflow}/model.onnx --inputs {overflow}/test_data_set_0 --option verify=off"
    assert shlex.split(command) in [line.split() for line in result.outlines]

    for file in "test_data_set_0/output_0.pb", "actual/output_0.pb":
        np.testing.assert_array_equal(tensor(later / file), [4, 9])
    assert tensor(shrunk / "actual/output_0.pb").shape == (4,)
    assert {file.name for file in refused.iterdir()} == {
        "model.onnx",
        "test_data_set_0",
        "report.json",
        "qnn_graph.txt",
    }
    assert json.loads((refused / "report.json").read_text())["error"]["stage"] == "options"


def test_a_flag_keeps_passing_tests_in_a_chosen_folder_beside_other_files(pytester):
    pytester.makepyfile(USER_TESTS)
    (pytester.mkdir("mine") / "notes.txt").touch()
    result = pytester.runpytest_subprocess("-k", "test_passes", "--npu-keep", "--npu-artifacts=mine")
    result.assert_outcomes(passed=1)
    notes, kept = sorted((pytester.path / "mine").iterdir())
    assert notes.name == "notes.txt"
    assert tensor(kept / "actual/output_0.pb") == pytest.approx(tensor(kept / "test_data_set_0/output_0.pb"), rel=0.01)


def test_a_folder_that_cannot_be_written_is_mentioned_and_the_run_goes_on(pytester):
    pytester.makepyfile(USER_TESTS)
    (pytester.path / "npu-artifacts").touch()
    result = pytester.runpytest_subprocess("-k", "test_refused or test_passes")
    result.assert_outcomes(failed=1, passed=1)
    result.stdout.fnmatch_lines(["  could not write *npu-artifacts*"])


def test_a_run_that_does_not_use_the_fixture_imports_nothing_heavy(pytester):
    pytester.makepyfile("""
        import sys
        def test_unrelated():
            assert "hexglass.testing" in sys.modules
            assert not {"numpy", "onnx", "onnxruntime"} & sys.modules.keys()""")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
