import os
import re
import subprocess
import sys
from pathlib import Path

import onnxruntime as ort
import pytest
from builds import shim_path
from graphs import dense, model, normal, split_by_det
from logs import narrowed, records
from sessions import WRITES, open_session, saved

import hexglass
from hexglass.base.system import library_file

RELU = model("g (float[4] x) => (float[4] y) { [relu] y = Relu(x) }")
LIBRARIES = Path(hexglass.get_qnn_htp_path()).parent


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"soc_modle": 60}, "Unknown option 'soc_modle'. Did you mean 'soc_model'?"),
        ({"banana": 1}, "Unknown option 'banana'. The options are backend_path, "),
        ({"htp_performance_mode": "brust"}, "Did you mean 'burst'?"),
        ({"genie_log_level": "info"}, "'genie_log_level' cannot be 'info': it is for Genie"),
        ({"enable_dx12_shared_memory_allocator": 1}, "DirectX"),
        ({"soc_model": "60,87"}, "several chips, which needs 'ep.context_enable'"),
        ({"soc_model": "60,87", "vtcm_mb": "1,2,3"}, "do not pair up"),
        ({"enable_htp_prepare_only": 1}, "'enable_htp_prepare_only' needs 'ep.context_enable'"),
        ({"htp_num_cores": 1}, "'htp_num_cores' needs"),
        ({"htp_bf16_enable": 1}, "'htp_bf16_enable' needs SC8480XP"),
        ({"op_packages": "Op:lib.so"}, "Op:Path:Entry"),
        ({"op_packages": "Op:/no/such.so:Entry"}, "'op_packages' names '/no/such.so'"),
        ({"op_affinity": "/no/such.json"}, "'op_affinity' cannot be '/no/such.json'"),
        ({"op_affinity": __file__}, "not the JSON"),
        ({"qnn_saver_path": "libQnnIr.so"}, "'qnn_saver_path' needs 'libQnnIr.so'"),
        ({"profiling_level": "basic", "profiling_file_path": Path(__file__, "p.csv")}, "'profiling_file_path' cannot"),
        ({"backend_path": "/no/such/libQnnHtp.so"}, "'backend_path' cannot be '/no/such/libQnnHtp.so'"),
        ({"backend_path": "libNoSuch.so"}, "'backend_path' cannot be 'libNoSuch.so'"),
        ({"backend_path": __file__}, "'backend_path' cannot be"),
        ({"backend_path": LIBRARIES / library_file("QnnSystem")}, "is not a QNN backend"),
        ({"backend_type": "cpu"}, library_file("QnnCpu")),
        ({"backend_path": ""}, "'backend_path' cannot be ''"),
        ({"backend_path": "libQnnHtp.so", "backend_type": "htp"}, "'backend_type' and 'backend_path'"),
        ({"backend_type": "gpu"}, "'backend_type' cannot be 'gpu'"),
        ({"backend_type": "hpt"}, "Did you mean 'htp'?"),
        (
            {"soc_model": "SM865O"},
            "'soc_model' cannot be 'SM865O': it is no chip with an HTP that Hexglass knows. Did you",
        ),
        ({"soc_model": 21}, "'soc_model' cannot be '21'"),
        ({"soc_model": "SM8650", "htp_arch": 73}, "'htp_arch' is 73, but the option 'soc_model' names a chip"),
        ({"htp_arch": 99}, "'htp_arch' cannot be '99'"),
        ({"vtcm_mb": "8MB"}, "'vtcm_mb' cannot be '8MB'"),
        ({"vtcm_mb": -1}, "'vtcm_mb' cannot be '-1'"),
        ({"vtcm_mb": 8, "soc_model": "SM8350"}, "'vtcm_mb' cannot be '8': SM8350 has 4 MiB"),
        ({"htp_graph_finalization_optimization_mode": 4}, "from 0 to 3"),
        ({"enable_htp_fp16_precision": "maybe"}, "'enable_htp_fp16_precision' cannot be 'maybe'"),
        ({"backend_log": "loud"}, "'backend_log' cannot be 'loud'"),
        ({"on_compile_error": "falback"}, "Did you mean 'fallback'?"),
        ({"cpu_nodes": "rellu"}, "'cpu_nodes' names 'rellu', which is not in the graph. Did you mean 'relu'?"),
        ({"report_path": Path(__file__, "report.json")}, "'report_path' cannot be honoured"),
    ],
)
def test_a_bad_option_fails_session_creation_by_name(options, expected):
    with pytest.raises(Exception, match=re.escape(expected)):
        hexglass.session(RELU, **options)


def test_a_bad_option_fails_even_where_python_would_retry_on_the_cpu():
    hexglass.session(RELU)
    options = ort.SessionOptions()
    options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == hexglass.EP_NAME], {"vtcm": "1"})
    with pytest.raises(Exception, match="Did you mean 'vtcm_mb'"):
        ort.InferenceSession(model("g (float[n,n] x) => (float y) { y = Det(x) }").SerializeToString(), options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_op_affinity_keeps_an_op_type_on_the_cpu(npu, tmp_path, encoding):
    path = tmp_path / "affinity.json"
    path.write_text('{"op_type":\r\n {"Tanh": "CPU", "MatMul": "htp"}}', encoding=encoding)
    npu.assert_matches_cpu(*dense(), on_cpu=["bend"], options={"op_affinity": path})
    path.write_text('{"op_type": {"Tanh": "gpu"}}')
    assert "gives Tanh to 'gpu'" in npu.refusal(RELU, op_affinity=path)


def test_use_native_matmul(npu):
    assert npu.assert_matches_cpu(*dense(), options={"use_native_matmul": 1}).op_types[0] == "MatMul"


def test_bfloat16_has_the_range_that_fp16_lacks(npu):
    graph = model(
        "g (float[4, 16] x) => (float[4, 16] y) { p = MatMul(x, w)  y = Mul(p, p) }", w=abs(normal(16, 16, scale=300))
    )
    npu.assert_matches_cpu(graph, {"x": abs(normal(4, 16))}, rtol=0.03, options={"htp_bf16_enable": 1, "soc_model": 88})


@pytest.mark.parametrize("options", [{"enable_htp_prepare_and_load": 1}, {"enable_htp_graph_splitting": 1}])
def test_a_graph_that_is_loaded_again(npu, tmp_path, options):
    npu.assert_matches_cpu(
        *dense(), options=options | {"profiling_level": "basic", "profiling_file_path": tmp_path / "p.csv"}
    )
    assert ",INIT," in (tmp_path / "p.csv").read_text()


def test_partitions_compile_side_by_side(npu):
    npu.assert_matches_cpu(*split_by_det(), on_cpu=["d"], options={"num_graph_prepare_threads": 2})


def test_a_graph_of_several_cores_does_not_run_on_the_simulator(tmp_path):
    session = open_session(saved(RELU, tmp_path / "m.onnx"), WRITES, soc_model="SA8797", htp_num_cores=2)
    with pytest.raises(Exception, match="several cores"):
        session.run(None, {"x": normal(4)})


def test_the_version_check_can_be_skipped(npu, shim):
    npu.assert_matches_cpu(RELU, options={"skip_qnn_version_check": 1, **shim(api_major=3)})


def test_an_unknown_api_version_is_refused(npu, shim):
    assert re.search(r"'backend_path'.* has QNN API 3\.", npu.refusal(RELU, **shim(api_major=3)))


@pytest.mark.parametrize(
    ("options", "name", "number", "vtcm_mb"),
    [
        ({}, "SC8380XP", 60, 8),
        ({"soc_model": 0, "htp_arch": 0, "vtcm_mb": 0, "backend_type": "HTP"}, "SC8380XP", 60, 8),
        ({"soc_model": " sm8650 ", "htp_arch": "v75"}, "SM8650", 57, 8),
        ({"soc_model": 30, "backend_path": "libQnnHtp.so"}, "SM8350", 30, 4),
        ({"htp_arch": 79, "vtcm_mb": 2}, "SM8750", 69, 2),
    ],
)
def test_the_chip_reaches_the_backend(npu, capfd, options, name, number, vtcm_mb):
    target = npu.assert_matches_cpu(RELU, options=options).report["target"]
    assert (target["name"], target["soc_model"], target["vtcm_mb"]) == (name, number, vtcm_mb)
    npu.session(RELU, log_level=0, **options)
    assert f"Client set SoC {number} " in narrowed(capfd.readouterr().err)


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({}, ["3 = 8, 0", "7 = enable_matmul_lut"]),
        (
            {"vtcm_mb": 2, "htp_graph_finalization_optimization_mode": 3},
            ["3 = 2, 0", "1 = 3, 3", "7 = enable_matmul_lut"],
        ),
        ({"enable_htp_fp16_precision": True, "enable_htp_matmul_lut": 0}, ["3 = 8, 0", "2 = 1, 0"]),
        (
            {"enable_htp_monolithic_lstm": 1, "enable_htp_fp16_clamp_overflow": 1},
            ["3 = 8, 0", "17 = 1, 0", "20 = 1, 0", "7 = enable_matmul_lut"],
        ),
    ],
)
def test_graph_options_reach_the_backend(npu, shim, capfd, options, sent):
    npu.session(RELU, fallback=False, log_level=1, **shim(), **options)
    logged = "\n".join(text for _, text in records(capfd.readouterr().err))
    assert re.findall("shim graph option (.*)", logged) == sent


@pytest.mark.linux
def test_the_report_has_estimates_for_a_chip_that_has_them(npu, tmp_path):
    path = tmp_path / "new folder" / "bericht ü.json"
    [partition] = npu.assert_matches_cpu(RELU, options={"soc_model": 77, "report_path": path}).report["partitions"]
    assert (
        0
        < partition["estimate"]["cycles_low"]
        <= partition["estimate"]["cycles"]
        <= partition["estimate"]["cycles_high"]
    )
    assert partition["inputs"] == [{"name": "x", "type": "float32", "shape": [4], "bytes": 16}]
    assert [(op["type"], op["origin"]) for op in partition["ops"]] == [("Relu", ["relu"])]
    assert list(path.parent.iterdir()) == [path]
    assert npu.assert_matches_cpu(RELU).report["partitions"][0]["estimate"] is None


@pytest.mark.linux
def test_an_sdk_comes_before_the_wheel(tmp_path):
    library = tmp_path / "lib/x86_64-linux-clang/libQnnHtp.so"
    library.parent.mkdir(parents=True)
    library.symlink_to(shim_path())
    report = tmp_path / "report.json"
    program = "import hexglass, sys; hexglass.session(sys.stdin.buffer.read(), report_path=sys.argv[1])"
    environment = os.environ | {"QNN_SDK_ROOT": str(tmp_path), "SHIM_BACKEND": hexglass.get_qnn_htp_path()}
    subprocess.run([sys.executable, "-c", program, report], input=RELU.SerializeToString(), env=environment, check=True)
    assert str(library) in report.read_text()


def test_a_config_entry_is_no_provider_option():
    with pytest.raises(Exception, match="an entry of the session's config"):
        ort.InferenceSession(
            dense()[0].SerializeToString(),
            providers=[(hexglass.register(), {"ep.context_enable": "1"})],
            enable_fallback=0,
        )
