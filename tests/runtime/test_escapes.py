"""Names and paths cannot steer a terminal, or forge a line of a log."""

import re

import onnxruntime as ort
import pytest
from graphs import dense, model, normal
from logs import loud
from sessions import STRICT, open_session

RAW = "é名\x1b[8m\n\r\x7f\x9b\u202e\u2066"
SHOWN = r"é名\x1b[8m\n\r\x7f\x9b\u202e\u2066"
DENSE, FEED = dense()


def renamed(graph):
    """With RAW in place of the name `odd`, wherever that is."""
    proto = model(graph)
    for value in *proto.graph.input, *proto.graph.output:
        value.name = value.name.replace("odd", RAW)
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param == "odd":
                dim.dim_param = RAW
    for node in proto.graph.node:
        node.name = node.name.replace("odd", RAW)
        node.input[:] = [name.replace("odd", RAW) for name in node.input]
    return proto


def assert_escaped(text, times=1):
    assert text.count(SHOWN) >= times, text
    assert not re.search("[\x1b\r\x7f\x9b\u202e\u2066]", text)


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[2,2] x) => (float y) { [odd] y = Det(x) }",
        "g (float[2,2] x) => (float y, float z) { [first] y = Det(x)  t = Tanh(x)  [odd] z = Det(t) }",
        "g (float[odd] x) => (float[odd] y) { y = Tanh(x) }",
    ],
)
def test_warnings_and_errors_about_placement(capfd, graph):
    open_session(renamed(graph), max_shapes=0)
    [(_, warning)] = loud(capfd.readouterr().err)
    assert_escaped(warning)
    with pytest.raises(Exception, match="cannot run on the NPU") as error:
        open_session(renamed(graph), STRICT, max_shapes=0)
    assert_escaped(str(error.value))


def test_failures_to_compile_and_to_run(shim, capfd):
    proto = renamed("g (float[n] odd) => (float[n] y) { [odd] y = Tanh(odd) }")
    session = open_session(proto, on_compile_error="fail", **shim(fail_op="Tanh"))
    with pytest.raises(Exception, match="HTP cannot compile") as error:
        session.run(None, {RAW: normal(4)})
    assert_escaped(str(error.value), times=2)
    session = open_session(proto, **shim(fail_op="", fail="QnnGraph_execute"))
    with pytest.raises(Exception, match="\n  QnnGraph_execute returned") as error:
        session.run(None, {RAW: normal(4)})
    assert_escaped(str(error.value))


@pytest.mark.parametrize("key", ["tuning_path", "soc_model", "cpu_nodes", "report_path"])
def test_the_values_of_options(key):
    with pytest.raises(Exception, match=key) as error:
        open_session(DENSE, **{key: f"{__file__}/{RAW}"})
    assert_escaped(str(error.value))


def test_bytes_that_are_not_utf8():
    serialised = model("g (float[2,2] x) => (float y) { [abcdefghi] y = Det(x) }").SerializeToString()
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail) as error:
        open_session(serialised.replace(b"abcdefghi", b"\x9b\xc0\x9b\xed\xa0\x80a\xe2\x80"), STRICT)
    assert r"'\x9b\xc0\x9b\xed\xa0\x80a\xe2\x80'" in str(error.value)


def test_the_printed_dump(monkeypatch, capfd):
    monkeypatch.setenv("ORT_DEBUG_NODE_IO_DUMP_HALF_CONVERSION_OVERFLOW", "1")
    monkeypatch.setenv("ORT_DEBUG_NODE_IO_HALF_OVERFLOW_THRESHOLD", "1")
    open_session(renamed("g (float[4] odd) => (float[4] y) { [odd] y = Tanh(odd) }")).run(None, {RAW: normal(4) + 9})
    assert_escaped(capfd.readouterr().out, times=3)
