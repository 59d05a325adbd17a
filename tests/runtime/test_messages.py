"""Each row of the table in docs/messages.md."""

import re
import subprocess
import sys

import numpy as np
import pytest
from graphs import model
from logs import loud, records

VERBOSE, INFO = 0, 1
RELU = model("g (float[4] x) => (float[4] y) { y = Relu(x) }")
FEED = {"x": np.ones(4, np.float32)}
# By the backend's level: ERROR, WARN, INFO, VERBOSE, DEBUG and one that does not exist.
OWN_SEVERITY = {1: "E", 2: "W", 3: "I", 4: "V", 5: "V", 9: "E"}
AT_MOST_INFO = {1: "I", 2: "I", 3: "I", 4: "V", 5: "V", 9: "I"}


def shim_lines(capfd):
    found = [
        (re.search(r"shim line at level (\d)", text), severity) for severity, text in records(capfd.readouterr().err)
    ]
    return [(int(match[1]), severity) for match, severity in found if match]


@pytest.mark.parametrize("call", ["QnnBackend_create", "QnnDevice_create", "QnnContext_create", "QnnGraph_finalize"])
def test_lines_of_a_failure_that_reaches_the_user_keep_their_severity(npu, shim, capfd, call):
    message = npu.refusal(RELU, log_level=VERBOSE, **shim(log_in=call, fail=call))
    assert shim_lines(capfd) == list(OWN_SEVERITY.items())
    assert "backend: shim line at level 1" in message
    assert "level 2" not in message
    assert f"{call} returned 1003 (QNN_COMMON_ERROR_SYSTEM)" in message


def test_the_default_level_shows_the_errors_and_warnings_of_a_failure(npu, shim, capfd):
    npu.refusal(RELU, **shim(log_in="QnnGraph_finalize", fail="QnnGraph_finalize"))
    assert shim_lines(capfd) == [(1, "E"), (2, "W"), (9, "E")]


def test_a_failed_run_names_its_nodes_and_leaves_the_session_usable(npu, shim, capfd):
    session = npu.session(RELU, fallback=False, log_level=VERBOSE, **shim())
    shim(log_in="QnnGraph_execute", fail="QnnGraph_execute")
    with pytest.raises(Exception, match=r"(?s)partition of 'y'.*shim line at level 1.*QnnGraph_execute returned 1003"):
        session.run(None, FEED)
    assert shim_lines(capfd) == list(OWN_SEVERITY.items())
    shim(fail="")
    assert session.run(None, FEED)[0].tolist() == [1, 1, 1, 1]


def test_a_recovered_failure_gives_one_warning_and_the_rest_at_info(npu, shim, capfd):
    options = shim(log_in="QnnGraph_finalize", refuse="QnnGraph_finalize")
    npu.session(RELU, **options)
    [(severity, text)] = loud(capfd.readouterr().err)
    assert severity == "W"
    assert "HTP cannot compile node 'y' (Relu, input float32[4])" in text
    npu.session(RELU, log_level=VERBOSE, **options)
    assert shim_lines(capfd) == [*AT_MOST_INFO.items(), (1, "W")]


def test_the_validators_lines_become_the_reason_and_are_verbose(npu, shim, capfd):
    npu.session(
        RELU, log_level=VERBOSE, **shim(log_in="QnnBackend_validateOpConfig", refuse="QnnBackend_validateOpConfig")
    )
    assert shim_lines(capfd) == [*((level, "V") for level in OWN_SEVERITY), (1, "W")]
    [node] = npu.report["nodes"]
    assert (node["cause"], node["backend_lines"][0]) == ("backend_refused", "shim line at level 1")


def test_lines_of_a_success_are_at_most_info_and_keep_their_level_in_the_text(npu, shim, capfd):
    npu.session(RELU, fallback=False, log_level=VERBOSE, **shim(log_in="QnnGraph_finalize"))
    logged = [record for record in records(capfd.readouterr().err) if "shim line" in record[1]]
    names = ["ERROR", "WARN", "INFO", "VERBOSE", "DEBUG", "level 9"]
    assert logged == [
        (severity, f"backend {name}: shim line at level {level}")
        for name, (level, severity) in zip(names, AT_MOST_INFO.items(), strict=True)
    ]


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("call", ["QnnBackend_validateOpConfig", "QnnGraph_finalize"])
def test_raw_logs_each_line_once_at_its_own_severity(npu, shim, capfd, call, fails):
    npu.session(RELU, log_level=VERBOSE, backend_log="raw", **shim(log_in=call, refuse=call if fails else ""))
    assert shim_lines(capfd) == [*OWN_SEVERITY.items(), *([(1, "W")] if fails else [])]


def test_the_real_backend_complains_on_success_and_only_raw_shows_it(npu, capfd):
    npu.session(RELU, fallback=False, log_level=INFO)
    assert {severity for severity, text in records(capfd.readouterr().err) if "backend WARN" in text} == {"I"}
    npu.session(RELU, fallback=False, backend_log="raw")
    assert {severity for severity, text in records(capfd.readouterr().err) if "backend WARN" in text} == {"W"}


def test_a_failure_during_teardown_goes_to_stderr_and_not_to_a_logger(npu, shim, capfd):
    session = npu.session(RELU, fallback=False, log_level=VERBOSE, **shim())
    capfd.readouterr()
    shim(log_in="QnnContext_free", fail="QnnContext_free")
    del session
    stderr = capfd.readouterr().err
    assert "Hexglass, while releasing: QnnContext_free returned 1003" in stderr
    assert records(stderr) == []


def test_a_session_wholly_on_the_npu_prints_nothing_to_stderr():
    program = (
        "import hexglass, numpy, sys; hexglass.session(sys.stdin.buffer.read()).run(None, {'x': numpy.ones(4, 'f')})"
    )
    done = subprocess.run([sys.executable, "-c", program], input=RELU.SerializeToString(), capture_output=True)
    # ONNX Runtime prints this under Wine, which has no graphics adapter.
    assert (done.returncode, done.stderr.replace(b"Failed to create DXGI factory.\n", b"")) == (0, b"")
