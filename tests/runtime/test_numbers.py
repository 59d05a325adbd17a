"""With default options, a run gives the CPU's answer to within FP16's rounding, or fails and says why."""

import numpy as np
import onnxruntime as ort
import pytest
from graphs import integers, model, normal

import hexglass
from hexglass.running.report import nodes_on, settled


def on_cpu(graph, feed):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"]).run(None, feed)


def is_right(session, graph, x):
    """To 30 dB, and exactly where the CPU gives integers, NaN or infinity."""
    [actual], [expected] = session.run(None, {"x": x}), on_cpu(graph, {"x": x})
    exact = ~np.isfinite(expected) if expected.dtype.kind == "f" else np.ones(expected.shape, bool)
    signal = expected[~exact].astype(float)
    is_near = np.sum((actual[~exact] - signal) ** 2) <= 1e-3 * np.sum(signal**2)
    return is_near and np.array_equal(actual[exact], expected[exact], equal_nan=True)


def open_default(graph, *, fallback=True, **options):
    settings = ort.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "0" if fallback else "1")
    return hexglass.session(graph.SerializeToString(), settings, **options)


def of_rows(body, source="float", result="float", **constants):
    return model(f"g ({source}[8,64] x) => ({result}[] y) {{ {body} }}", **constants)


def with_one(value):
    x = normal(8, 64)
    x[3, 5] = value
    return x


LARGE = np.abs(normal(8, 64, scale=400)) + 1
HARMLESS = np.abs(normal(8, 64)) + 0.5

# Each is wrong in plain FP16 or 32-bit integers, in a way that the plugin looks for in every run.
WATCHED = {
    "product": (of_rows("y = Mul(x, x)"), LARGE),
    "spelled_norm": (of_rows("s = Mul(x, x)  t = ReduceSum(s, last)  r = Sqrt(t)  y = Div(x, r)", last=[1]), LARGE),
    "spelled_softmax": (of_rows("e = Exp(x)  t = ReduceSum(e, last)  y = Div(e, t)", last=[1]), LARGE / 30),
    "logarithm_of_a_product": (of_rows("s = Mul(x, x)  y = Log(s)"), LARGE),
    "logarithm_of_an_underflow": (of_rows("s = Mul(x, x)  y = Log(s)"), HARMLESS * np.float32(1e-5)),
    "quotient_of_an_underflow": (of_rows("s = Mul(x, x)  y = Div(x, s)"), HARMLESS * np.float32(1e-4)),
    "large_input": (of_rows("t = Transpose(x)  y = Abs(t)"), with_one(3e6)),
    "nan": (of_rows("y = Relu(x)"), with_one(np.nan)),
    "infinity": (of_rows("s = Add(x, x)  y = Neg(s)"), with_one(np.inf)),
    "hash": (
        of_rows("m = Mul(x, a)  y = Add(m, x)", "int64", "int64", a=np.int64(1_000_003)),
        integers(8, 64, low=10**4, high=10**6),
    ),
    "wide_integer": (of_rows("y = Add(x, x)", "int64", "int64"), integers(8, 64, low=0, high=2**40)),
}


@pytest.mark.parametrize("warm_ups", [0, 8])
@pytest.mark.parametrize("name", WATCHED)
def test_numbers_beyond_the_npu_are_right_early_and_late(name, warm_ups):
    graph, x = WATCHED[name]
    session = open_default(graph)
    for _ in range(warm_ups):
        assert is_right(session, graph, HARMLESS.astype(x.dtype))
    assert hexglass.status(session)["npu_runs"] == warm_ups
    for _ in range(3):
        assert is_right(session, graph, x)
        hexglass.status(session, wait=True)


@pytest.mark.parametrize("name", WATCHED)
def test_without_the_cpu_they_are_right_or_fail_with_the_cause(name):
    graph, x = WATCHED[name]
    session = open_default(graph, fallback=False)
    try:
        is_honest = is_right(session, graph, x)
    except Exception as error:
        is_honest = any(cause in str(error) for cause in ("FP16", "NaN", "infinity", "32 bits", "32-bit"))
    assert is_honest
    assert hexglass.status(session, wait=True)["cpu_runs"] == 0


@pytest.mark.parametrize("name", ["product", "logarithm_of_a_product", "large_input", "hash"])
def test_the_npu_alone_is_wrong_there(name):
    graph, x = WATCHED[name]
    assert not is_right(open_default(graph, verify="off"), graph, x)


def test_a_warm_up_on_zeros_does_not_use_up_the_checks():
    graph = of_rows("s = Mul(x, x)  p = MatMul(s, w)  y = Mul(p, p)", w=np.abs(normal(64, 8, scale=3e3)))
    session = open_default(graph)
    for _ in range(8):
        session.run(None, {"x": np.zeros((8, 64), np.float32)})
    x = normal(8, 64, scale=1e-4)
    assert is_right(session, graph, x)
    assert not is_right(open_default(graph, verify="off"), graph, x)


def test_a_convolution_of_three_axes_is_watched():
    body = "c = Conv<pads=[1,1,1,1,1,1]>(x, w)  s = Sigmoid(c)  y = Mul(c, s)"
    graph = model(f"g (float[1,12,2,12,4] x) => (float[] y) {{ {body} }}", w=normal(12, 12, 3, 3, 3))
    session = open_default(graph)
    assert all(is_right(session, graph, normal(1, 12, 2, 12, 4, scale=scale)) for scale in (1, 1, 1, 1e4))
    assert hexglass.status(session)["reasons"] == {"overflow": 1}


def test_a_mask_that_is_written_into_another_raises_no_alarm(npu):
    body = """hidden = Less(x, zero)  m = Where(hidden, lowest, zero)  bias = ScatterND(blank, rows, m)
        s = Add(x, bias)  y = Softmax(s)"""
    constants = {"zero": np.float32(0), "lowest": np.finfo("f").min, "blank": np.zeros((8, 64), "f")}
    graph = of_rows(body, rows=np.arange(8)[:, None], **constants)
    assert is_right(npu.session(graph), graph, normal(8, 64))


def residual_stream():
    """As in T5: each block adds far more than FP16 holds, and only norms read the sum."""
    body, weights = "h0 = Gather(table, x)", {"table": normal(50, 64), "gain": np.ones(64, np.float32)}
    for i in range(3):
        body += f"""  n{i} = LayerNormalization(h{i}, gain)  u{i} = MatMul(n{i}, up{i})  r{i} = Relu(u{i})
            d{i} = MatMul(r{i}, down{i})  h{i + 1} = Add(h{i}, d{i})"""
        weights |= {f"up{i}": normal(64, 128, scale=8, seed=i), f"down{i}": normal(128, 64, scale=2000, seed=i)}
    return model(f"g (int64[16] x) => (float[16,64] y) {{ {body}  y = LayerNormalization(h3, gain) }}", **weights)


def test_a_residual_stream_beyond_fp16_stays_on_the_npu(npu):
    graph, tokens = residual_stream(), integers(16, low=0, high=50)
    assert is_right(npu.session(graph, fallback=False), graph, tokens)
    graph.graph.output.add(name="h3")
    assert np.abs(on_cpu(graph, {"x": tokens})[1]).max() > 4 * 65504


@pytest.mark.parametrize(("factor", "scale"), [(1e6, 1e-3), (1e-8, 1e4)])
def test_a_factor_beyond_fp16_is_taken_in_steps(npu, factor, scale):
    graph = of_rows("y = Mul(x, factor)", factor=np.float32(factor))
    assert is_right(npu.session(graph, fallback=False), graph, normal(8, 64, scale=scale))


# Each has a node "need", and an input for which FP16 would be wrong.
PLACED = {
    "index": (of_rows("s = Mul(x, k)  [need] y = Cast<to=7>(s)", result="int64", k=np.float32(8401)), HARMLESS),
    "ranking": (of_rows("s = Sigmoid(x)  [need] y = ArgMax<axis=1>(s)", result="int64"), 9 + HARMLESS),
    "logarithm": (
        of_rows("s = Mul(x, x)  t = Add(s, epsilon)  [need] y = Log(t)", epsilon=np.float32(1e-10)),
        HARMLESS * np.float32(3e-5),
    ),
    "phase": (of_rows("p = CumSum(x, axis)  [need] y = Sin(p)", axis=np.int64(1)), LARGE),
}


@pytest.mark.parametrize("name", PLACED)
def test_what_needs_float32_is_placed_before_any_run(npu, name):
    graph, x = PLACED[name]
    assert is_right(npu.session(graph), graph, x)
    assert {node["name"]: node["cause"] for node in nodes_on(npu.report, "cpu")}["need"] == "precision"


def masked_scores(lowest):
    graph = of_rows("m = Add(scores, x)  p = Softmax(m)  y = MatMul(p, v)", scores=normal(8, 64), v=normal(64, 16))
    return graph, np.where(normal(8, 64, seed=1) > 0, 0, lowest).astype(np.float32)


INNOCENT = {
    "near_ties": (
        of_rows("t = Tanh(x)  s = Add(t, x)  y = ArgMax<axis=1>(s)", result="int64"),
        1 + normal(8, 64) * np.float32(1e-5),
    ),
    "lowest_mask": masked_scores(np.finfo(np.float32).min),
    "infinite_mask": masked_scores(-np.inf),
    "rounding": (of_rows("t = Tanh(x)  s = Mul(t, k)  y = Round(s)", k=np.float32(100)), normal(8, 64)),
    "quantised": (
        of_rows(
            "p = MatMul(x, w)  q = QuantizeLinear(p, s, z)  y = DequantizeLinear(q, s, z)",
            w=normal(64, 64),
            s=np.float32(2),
            z=np.uint8(128),
        ),
        normal(8, 64),
    ),
    # These sums saturate in the CPU's usual kernel, on x86 without VNNI.
    "byte_product": (
        of_rows("y = MatMulInteger(x, w)", "uint8", "int32", w=integers(64, 16, low=100, high=128, dtype=np.int8)),
        integers(8, 64, low=200, high=256, dtype=np.uint8),
    ),
}


@pytest.mark.parametrize("name", INNOCENT)
def test_no_false_alarm(npu, name):
    graph, x = INNOCENT[name]
    session = npu.session(graph, offload_graph_io_quantization=0)
    for _ in range(5):
        session.run(None, {"x": x})
    found = hexglass.status(session)
    assert (found["npu_runs"], found["cpu_runs"], found["checked_runs"]) == (5, 0, 3)
    assert nodes_on(settled(npu.report), "cpu") == []
