"""Options that only a device can show. A fake records their calls; the simulator must accept them."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import onnx
import onnxruntime as ort
import pytest
from builds import shim_path
from graphs import dense, model, normal, split_by_det
from logs import loud
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from sessions import STRICT, WRITES, assert_like_cpu, context_nodes, open_session, saved

DENSE, FEED = dense()
BURST = ["vote 0xa0/0xa0 scales=0 sleep=40 mode=0x10", "polling 9999"]
SAVING = ["vote 0x40/0x40 scales=1 sleep=1000 mode=0x10", "polling 0"]
ALL = {
    "htp_performance_mode": "burst",
    "rpc_control_latency": 100,
    "qnn_context_priority": "high",
    "enable_htp_shared_memory_allocator": 1,
    "htp_reused_io_limit_mb": 64,
    "htp_share_resource_optimization": 1,
    "enable_vtcm_backup_buffer_sharing": 1,
    "disable_file_mapped_weights": 1,
    "enable_htp_spill_fill_buffer": 1,
    "enable_htp_cross_device_prepare": 1,
    "enable_htp_fp16_clamp_overflow": 1,
    "enable_block_quant_weight_optimization": 1,
    "extended_udma": 1,
    "device_id": 0,
    "soc_model": "SM8850",
}


def run_options(**entries):
    options = ort.RunOptions()
    for key, value in entries.items():
        options.add_run_config_entry(f"qnn.{key}", str(value))
    return options


def precompiled(folder, proto=DENSE, **options):
    open_session(saved(proto, folder / "m.onnx"), WRITES, **options)
    return folder / "m_ctx.onnx"


def test_the_simulator_accepts_them_all(tmp_path):
    for session in open_session(DENSE, **ALL), open_session(precompiled(tmp_path, **ALL), **ALL):
        session.set_ep_dynamic_options(
            {"ep.dynamic.workload_type": "Efficient", "ep.dynamic.qnn_htp_performance_mode": "balanced"}
        )
        options = run_options(htp_perf_mode="burst", htp_perf_mode_post_run="power_saver", rpc_control_latency=50)
        assert_like_cpu(session.run(None, FEED, options), DENSE, FEED)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("burst", BURST[0]),
        ("sustained_high_performance", BURST[0]),
        ("high_performance", "vote 0x80/0x80 scales=0 sleep=100 mode=0x10"),
        ("Balanced", "vote 0x70/0x70 scales=1 sleep=1000 mode=0x10"),
        ("extreme_power_saver", "vote 0x10/0x10 scales=1 sleep=1000 mode=0x4"),
    ],
)
def test_a_session_votes_until_it_ends(device, mode, expected):
    session = open_session(DENSE, htp_performance_mode=mode, rpc_control_latency=100, device_id=1, **device.options)
    assert device.calls() == [
        "choose NPU 1",
        "power on 1",
        expected,
        f"polling {9999 if mode == 'burst' else 0}",
        "latency 100",
        "create",
    ]
    del session
    assert device.calls() == ["power off"]


def test_a_run_votes_before_and_after(device):
    session = open_session(DENSE, **device.options)
    session.run(None, FEED)
    assert device.calls() == ["create", "run"]
    session.run(
        None, FEED, run_options(htp_perf_mode="burst", htp_perf_mode_post_run="power_saver", rpc_control_latency=9)
    )
    assert device.calls() == ["power on 0", *BURST, "latency 9", "run", *SAVING]
    for key in "htp_perf_mode", "htp_perf_mode_post_run":
        with pytest.raises(InvalidArgument, match=f"'qnn.{key}' cannot be 'brust'.*Did you mean 'burst'"):
            session.run(None, FEED, run_options(**{key: "brust"}))
    assert device.calls() == []


def test_priority_and_dynamic_options(device):
    session = open_session(DENSE, qnn_context_priority="high", **device.options)
    for value in "Efficient", "Default":
        session.set_ep_dynamic_options({"ep.dynamic.workload_type": value})
    session.set_ep_dynamic_options({"ep.dynamic.qnn_htp_performance_mode": "power_saver"})
    assert device.calls() == [
        "create priority=200",
        "configure priority=0",
        "configure priority=200",
        "power on 0",
        *SAVING,
    ]
    for key, expected in ("kvcache_rewind", "Genie"), ("ep.dynamic.nothing", "the dynamic options are"):
        with pytest.raises(Exception, match=expected):
            session.set_ep_dynamic_options({key: "1"})


def test_settings_for_compiling_and_loading(device, tmp_path):
    splitting = {"enable_htp_graph_splitting": 1, "htp_graph_splitting_num_prepare_threads": 3}
    path = precompiled(tmp_path, enable_htp_prepare_only=1, extended_udma=1, **splitting, **device.options)
    assert device.calls() == ["create 7=1 11=1 22=1 26=3"]
    open_session(path, htp_reused_io_limit_mb=64, qnn_context_priority="low", **device.options)
    assert device.calls() == ["load priority=0 17=64"]
    session = open_session(path, htp_share_resource_optimization=1, **device.options)
    assert device.calls() == ["load list 5=1 10=1 1=1", "load"]
    assert_like_cpu(session.run(None, FEED), DENSE, FEED)


def test_the_spill_fill_size_is_recorded_only_when_asked(tmp_path):
    graph = """g (float[1,32,192,192] x) => (float[1,32,192,192] y) {
        a = Tanh(x)  mean = ReduceMean(a)  y = Sub(a, mean) }"""
    wide = model(graph)
    sizes = [
        context_nodes(precompiled(tmp_path / str(flag), wide, vtcm_mb=1, enable_htp_spill_fill_buffer=flag))[0][
            "max_size"
        ]
        for flag in (0, 1)
    ]
    assert sizes[0] == 0 < sizes[1]


def with_two_binaries(tmp_path):
    parts = []
    for size, graph in (
        (1000, "(float[4] x) => (float[4] m) { m = Tanh(x) }"),
        (2000, "(float[4] m) => (float[4] y) { y = Abs(m) }"),
    ):
        open_session(saved(model(f"g {graph}"), tmp_path / f"{size}.onnx"), WRITES)
        parts.append(onnx.load(tmp_path / f"{size}_ctx.onnx"))
        next(a for a in parts[-1].graph.node[0].attribute if a.name == "max_size").i = size
    joined = parts[0]
    joined.graph.node.extend(parts[1].graph.node)
    joined.graph.value_info.append(joined.graph.output.pop())
    joined.graph.output.extend(parts[1].graph.output)
    return saved(joined, tmp_path / "joined.onnx")


def assert_both_binaries_run(session):
    outputs = session.run(None, {"x": normal(4)})
    assert_like_cpu(outputs, model("g (float[4] x) => (float[4] y) { m = Tanh(x)  y = Abs(m) }"), {"x": normal(4)})


def test_binaries_that_share_resources_are_loaded_in_one_call(device, tmp_path):
    path = with_two_binaries(tmp_path)
    for options in device.options, {}:
        assert_both_binaries_run(open_session(path, htp_share_resource_optimization=1, **options))
    assert device.calls() == ["load list 5=1 10=1 1=1", "load", "load", "run", "run"]


def test_a_notice_that_never_comes_does_not_stall_the_load(device, tmp_path, monkeypatch):
    monkeypatch.setenv("SHIM_OMITS_NOTICE", "1")
    assert_both_binaries_run(
        open_session(with_two_binaries(tmp_path), htp_share_resource_optimization=1, **device.options)
    )


def test_after_a_reset_a_binary_leads_its_spill_fill_group_anew(device, tmp_path, monkeypatch):
    session = open_session(with_two_binaries(tmp_path), **device.options)
    device.calls()
    monkeypatch.setenv("SHIM_RESETS", "1")
    assert_both_binaries_run(session)
    first, second = [call for call in device.calls() if call.startswith("load")]
    assert first == "load group=0:2000" != second


def test_binaries_are_loaded_around_one_spill_fill_buffer_the_largest_first(device, tmp_path):
    path = with_two_binaries(tmp_path)
    for options in device.options, {}:
        assert_both_binaries_run(open_session(path, **options))
    first, second, *_ = device.calls()
    assert first == "load group=0:2000"
    assert second != first
    assert second.endswith(":2000")


def test_a_lora_adapter_goes_to_the_graph_that_its_file_names(device, tmp_path):
    path = precompiled(tmp_path)
    session, config = open_session(path, **device.options), tmp_path / "lora.txt"
    (tmp_path / "adapter.bin").write_text("weights")
    config.write_text(
        f"\ufeff{context_nodes(path)[0]['name']} ; {tmp_path / 'adapter.bin'}\r\nignored", encoding="utf-8"
    )
    session.run(None, FEED, run_options(lora_config=config))
    assert device.calls() == ["load", "adapter 1 weights", "run"]
    config.write_text("nothing;adapter.bin")
    with pytest.raises(InvalidArgument, match="names the graph 'nothing', and this session has '"):
        session.run(None, FEED, run_options(lora_config=config))


def with_adapter(folder, path, name):
    (folder / f"{name}.bin").write_text(name)
    (folder / f"{name}.txt").write_text(f"{context_nodes(path)[0]['name']};{folder / name}.bin")
    return run_options(lora_config=folder / f"{name}.txt")


def test_a_reset_keeps_the_adapter_and_the_settings(device, tmp_path, monkeypatch):
    settings = {"soc_model": "SM8750", "enable_htp_fp16_clamp_overflow": 1, "htp_reused_io_limit_mb": 64}
    path = precompiled(tmp_path, soc_model="SM8750")
    session = open_session(path, **settings, **device.options)
    session.run(None, FEED, with_adapter(tmp_path, path, "french"))
    assert device.calls() == ["load 17=64", "configure graph 20", "adapter 1 french", "run"]
    (tmp_path / "french.bin").unlink()
    monkeypatch.setenv("SHIM_RESETS", "1")
    assert_like_cpu(session.run(None, FEED), DENSE, FEED)
    assert device.calls() == ["run", "free", "load 17=64", "configure graph 20", "adapter 1 french", "run"]


def test_each_run_gets_its_own_adapter(device, tmp_path, monkeypatch):
    path = precompiled(tmp_path)
    session, names = open_session(path, **device.options), ["a", "b", "c", "d"]
    monkeypatch.setenv("SHIM_RUN_MILLISECONDS", "5")
    adapters = [with_adapter(tmp_path, path, name) for name in names]
    device.calls()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda options: session.run(None, FEED, options), adapters * 10))
    assert [call.split()[0] for call in device.calls()] == ["adapter", "run"] * 40


def test_a_refused_vote_is_one_warning(device, monkeypatch, capfd):
    monkeypatch.setenv("SHIM_REFUSES_VOTES", "1")
    session = open_session(DENSE, STRICT, htp_performance_mode="burst", **device.options)
    assert_like_cpu(session.run(None, FEED, run_options(htp_perf_mode="balanced")), DENSE, FEED)
    [(severity, text)] = loud(capfd.readouterr().err)
    assert (severity, "refuses a power vote" in text) == ("W", True)


def test_a_session_makes_one_device_for_all_its_partitions(shim, tmp_path):
    script = "hexglass.session(sys.argv[1], backend_path=sys.argv[2])"
    with_fake_rpc(script, saved(split_by_det()[0], tmp_path / "m.onnx"), shim(trace=tmp_path / "calls")["backend_path"])
    calls = [line.split()[0] for line in (tmp_path / "calls").read_text().splitlines()]
    assert (calls.count("QnnDevice_create"), calls.count("QnnGraph_finalize")) == (1, 2)


def test_a_node_goes_to_its_op_package(npu, device):
    proto = model("g (float[4] x) => (float[4] y) { y = Celu<alpha=1.0>(x) }")
    result = npu.assert_matches_cpu(proto, options={"op_packages": "Celu:libfake.so:FakeEntry:CPU", **device.options})
    assert result.op_types == ["Fake::Celu"]
    assert {"package libfake.so FakeEntry CPU", "op Celu alpha"} <= set(device.calls())
    assert "'Tanh', which 'libfake.so' does not have" in npu.refusal(
        proto, op_packages="Tanh:libfake.so:E", **device.options
    )


def with_fake_rpc(script, *arguments):
    """The plugin looks for libcdsprpc.so once, when it is registered."""
    environment = os.environ | {"LD_LIBRARY_PATH": str(shim_path().parent / "device")}
    command = [
        sys.executable,
        "-c",
        f"import sys, numpy as np, onnxruntime as ort, hexglass\n{script}",
        *map(str, arguments),
    ]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.linux
def test_tensors_in_shared_memory_are_registered_once(device, tmp_path):
    script = """
session = hexglass.session(sys.argv[1], backend_path=sys.argv[2], enable_htp_shared_memory_allocator=1)
[npu] = [each for each in ort.get_ep_devices() if each.ep_name == hexglass.EP_NAME]
memory = npu.memory_info(ort.OrtDeviceMemoryType.HOST_ACCESSIBLE)
assert (memory.name, memory.device_vendor_id) == ("QnnHtpShared", 0x5143)
x = ort.OrtValue.ortvalue_from_shape_and_type([4, 16], np.float32, memory_info=memory)
for value in 0.25, -0.5:
    plain = np.full((4, 16), value, np.float32)
    x.update_inplace(plain)
    assert (session.run_with_ort_values(None, {"x": x})[0].numpy() == session.run(None, {"x": plain})[0]).all()
del x
"""
    with_fake_rpc(script, saved(DENSE, tmp_path / "m.onnx"), device.options["backend_path"])
    assert device.calls() == ["create", "register 4x16", "run", "run", "run", "run", "deregister"]


@pytest.mark.linux
def test_an_output_that_is_fed_back_stays_registered(device, tmp_path):
    script = """
session = hexglass.session(sys.argv[1], backend_path=sys.argv[2], enable_htp_shared_memory_allocator=1, verify="off")
[npu] = [each for each in ort.get_ep_devices() if each.ep_name == hexglass.EP_NAME]
memory = npu.memory_info(ort.OrtDeviceMemoryType.HOST_ACCESSIBLE)
a, b = (ort.OrtValue.ortvalue_from_shape_and_type([4, 16], np.float32, memory_info=memory) for _ in "ab")
a.update_inplace(np.ones((4, 16), np.float32))
for source, result in (a, b), (b, a):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", source)
    binding.bind_ortvalue_output("y", result)
    session.run_with_iobinding(binding)
"""
    with_fake_rpc(script, saved(DENSE, tmp_path / "m.onnx"), device.options["backend_path"])
    assert device.calls()[:5] == ["create", "register 4x16", "register 4x16", "run", "run"]


@pytest.mark.linux
@pytest.mark.parametrize(
    ("disabled", "expected"), [(0, ["mapped weights right", "load"]), (1, ["load"]), (None, ["load"])]
)
def test_weights_come_from_the_mapped_file_when_asked(device, tmp_path, disabled, expected):
    script = f"hexglass.session(sys.argv[1], backend_path=sys.argv[2], disable_file_mapped_weights={disabled})"
    with_fake_rpc(script, precompiled(tmp_path), device.options["backend_path"])
    assert device.calls() == expected
