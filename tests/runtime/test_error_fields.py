"""The report says of a failure what a program needs, so that none has to read the sentence."""

import json

import numpy as np
import pytest
from graphs import dense, model, normal, split_by_det
from sessions import STRICT, WRITES, open_session, saved

DENSE, FEED = dense()
LOOKUP = "g (int64[{0}] i) => (float[{0},8] y) {{ [lookup] y = Gather(table, i) }}"


@pytest.fixture
def fields_of(tmp_path):
    """The stage, cause and nodes of the failure of `action`, which gets the option report_path."""

    def fields(action):
        with pytest.raises(Exception, match=r"\w") as raised:
            action(report_path=tmp_path / "report.json")
        error = json.loads((tmp_path / "report.json").read_text())["error"]
        assert error["message"] in str(raised.value)
        assert "Status Message" not in error["message"]
        return error["stage"], error["cause"], error["nodes"]

    return fields


@pytest.mark.parametrize(
    ("options", "stage", "cause"),
    [
        ({"soc_modle": 60}, "options", "option"),
        ({"vtcm_mb": 99}, "options", "option"),
        ({"node_io_dump_outptu_data": 1}, "options", "option"),
        ({"backend_path": __file__}, "start", "library"),
        ({"profiling_level": "basic", "profiling_file_path": __file__}, "start", "file"),
        ({"cpu_nodes": "nobody"}, "plan", "option"),
    ],
)
def test_a_session_that_cannot_start(fields_of, options, stage, cause):
    assert fields_of(lambda **report: open_session(DENSE, **options, **report)) == (stage, cause, [])


def test_nodes_that_may_not_fall_back(fields_of):
    assert fields_of(lambda **report: open_session(split_by_det()[0], STRICT, **report)) == ("plan", "refused", ["d"])


def test_a_precompiled_model_that_cannot_be_written_or_loaded(fields_of, tmp_path):
    path = saved(DENSE, tmp_path / "m.onnx")
    open_session(path, WRITES)
    (tmp_path / "m_qnn.bin").write_text("notes")
    assert fields_of(lambda **report: open_session(tmp_path / "m_ctx.onnx", **report)) == ("load", "invalid_model", [])
    (tmp_path / "m_ctx.onnx").unlink()
    assert fields_of(lambda **report: open_session(path, WRITES, **report)) == ("export", "file", [])


@pytest.mark.parametrize("size", [2, "n"])
def test_a_run_that_fails_names_its_nodes(fields_of, size):
    graph = model(LOOKUP.format(size), table=normal(4, 8))
    fields = fields_of(lambda **report: open_session(graph, STRICT, **report).run(None, {"i": np.int64([1, 9])}))
    assert fields == ("run", "backend", ["lookup"])


def test_a_failed_start_spares_the_model(tmp_path):
    path = saved(DENSE, tmp_path / "m.onnx")
    content = path.read_bytes()
    with pytest.raises(Exception, match="soc_modle"):
        open_session(path, soc_modle=60, report_path=path)
    assert path.read_bytes() == content


def test_a_session_that_works_has_no_error(npu):
    assert npu.assert_matches_cpu(DENSE, FEED).report["error"] is None
