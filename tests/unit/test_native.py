"""The calls from Python into the plugin's library."""

import os
import subprocess
import sys

import onnx
import pytest
from typer.testing import CliRunner

import hexglass
from hexglass.base import native
from hexglass.cli.commands import app
from hexglass.errors import HexglassError
from hexglass.model.encodings import Operands, quantised_operands
from hexglass.running.agreement import min_sqnr_for


def test_the_plugin_is_loaded_by_the_first_question_and_needs_no_onnx_runtime():
    script = """if True:
        import sys, hexglass
        is_loaded = lambda: "libhexglass.so" in open("/proc/self/maps").read()
        print(is_loaded(), bool(hexglass.LIB_DIR_FULL_PATH), is_loaded(), "onnxruntime" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False True True False\n"


@pytest.mark.parametrize(("topic", "words"), [("weather", "no such topic"), ("min_sqnr", "'quantised' not found")])
def test_a_bad_question_is_an_error(topic, words):
    with pytest.raises(HexglassError, match=words):
        native.ask(topic)


def test_a_folder_need_not_be_named_in_utf8(tmp_path, monkeypatch):
    sdk = tmp_path / os.fsdecode(b"caf\xe9")
    for target in "x86_64-linux-clang", "aarch64-oe-linux-gcc11.2":
        (sdk / "lib" / target).mkdir(parents=True)
        (sdk / "lib" / target / "libQnnHtp.so").touch()
    monkeypatch.setenv("QNN_SDK_ROOT", str(sdk))
    assert hexglass.LIB_DIR_FULL_PATH.startswith(str(sdk))


@pytest.mark.parametrize(("content", "words"), [(None, "is missing"), (b"no library", "cannot be loaded")])
def test_a_missing_or_broken_plugin_is_named(tmp_path, monkeypatch, content, words):
    monkeypatch.setattr(native, "PLUGIN", tmp_path / "libhexglass.so")
    if content:
        native.PLUGIN.write_bytes(content)
    native._library.cache_clear()
    assert hexglass.LIB_DIR_FULL_PATH == ""
    with pytest.raises(HexglassError, match=words):
        min_sqnr_for(quantised=False)


def test_the_help_gives_the_plugins_thresholds():
    shown = " ".join(CliRunner().invoke(app, ["run", "--help"]).output.split())
    assert f"Default: {min_sqnr_for(quantised=False):g}, or {min_sqnr_for(quantised=True):g} if" in shown


@pytest.mark.parametrize(
    ("domain", "op_type", "inputs", "expected"),
    [
        ("ai.onnx", "QuantizeLinear", 3, Operands((), 1)),
        ("com.microsoft", "QLinearConcat", 8, Operands((2, 5), 0)),
        ("custom", "QLinearAdd", 8, None),
        ("", "Add", 2, None),
    ],
)
def test_quantised_operands(domain, op_type, inputs, expected):
    assert quantised_operands(onnx.helper.make_node(op_type, ["x"] * inputs, ["y"], domain=domain)) == expected
