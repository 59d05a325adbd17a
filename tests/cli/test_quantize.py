"""`hexglass quantize`. Each written model is judged anew, on inputs that the command never had."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from command_line import hexglass, strict_json
from graphs import model, normal
from qdq import float_ops, quantized
from sessions import saved

from hexglass.model.loading import load_model
from hexglass.tools.quantising import writing

CNN = model(
    """g (float[batch,3,16,16] x) => (float[batch,10] y) {
        a = Conv<pads=[1,1,1,1]>(x, w, b)  r = Relu(a)  c = Conv<strides=[2,2]>(r, v)  s = Relu(c)
        p = GlobalAveragePool(s)  f = Flatten(p)  [head] y = Gemm<transB=1>(f, u) }""",
    13,
    w=normal(16, 3, 3, 3, scale=0.2),
    b=normal(16),
    v=normal(32, 16, 3, 3, scale=0.1),
    u=normal(10, 32, scale=0.2),
)


def picture(seed, batch=1):
    return {"x": normal(batch, 3, 16, 16, seed=seed)}


def rows(seed):
    return {"x": normal(16, 32, seed=seed)}


def command(folder, proto, sample_of, *flags, count=8, soc="QCS6490"):
    (folder / "samples").mkdir(exist_ok=True)
    for seed in range(count):
        np.savez(folder / "samples" / f"{seed}.npz", **sample_of(seed))
    source = saved(proto, folder / "m.onnx")
    return hexglass("quantize", source, "-o", folder / "q.onnx", "--inputs", folder / "samples", "--soc", soc, *flags)


def quantise(folder, proto, sample_of, *flags, status=0, **settings):
    result = command(folder, proto, sample_of, "--json", *flags, **settings)
    assert result.returncode == status, result.stdout + result.stderr
    return onnx.load(folder / "q.onnx"), strict_json(result.stdout)


def on_cpu(proto, feed):
    return ort.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"]).run(None, feed)[0]


def on_npu(npu, proto, feed, soc="QCS6490"):
    return npu.session(proto, fallback=False, soc_model=soc, offload_graph_io_quantization=0).run(None, feed)[0]


def sqnr(actual, expected):
    return 20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(actual - expected))


def bits_of(document):
    return {tensor["name"]: tensor["bits"] for tensor in document["tensors"]}


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    return quantise(tmp_path_factory.mktemp("quantize"), CNN, picture)


def test_the_model_is_standard_and_keeps_its_open_dimension(cnn):
    written, feed = cnn[0], picture(99, batch=3)
    onnx.checker.check_model(written, full_check=True)
    assert {node.domain for node in written.graph.node} == {""}
    assert written.graph.input == CNN.graph.input
    assert sqnr(on_cpu(written, feed), on_cpu(CNN, feed)) > 25


@pytest.mark.parametrize("soc", ["QCS6490", "SM7550", "SM8550"])
def test_it_runs_on_chips_with_and_without_floats(npu, cnn, soc):
    feed = picture(99)
    assert sqnr(on_npu(npu, cnn[0], feed, soc), on_cpu(CNN, feed)) > 25


def test_it_starts_from_bytes_with_a_scale_for_each_channel(cnn):
    written, document = cnn
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in written.graph.initializer}
    [node] = [node for node in written.graph.node if node.input[0] == "v_quantized"]
    stored, scales, zero_points = (constants[name] for name in node.input)
    assert (stored.dtype, scales.shape, zero_points.any()) == (np.int8, (32,), False)
    assert set(bits_of(document).values()) == {8}
    assert (document["calibration_samples"], document["unseen_samples"], document["trials"]) == (6, 2, 1)
    assert {node["op_type"] for node in document["cpu_nodes"]} == {"QuantizeLinear", "DequantizeLinear"}
    assert 0 < document["estimate"]["cycles"] < document["float_estimate"]["cycles"]


def with_outlier(size):
    """One channel of `wide` is far above the others, and nothing reads it."""
    bias, second = np.zeros(32, np.float32), normal(32, 32, scale=0.2, seed=1)
    bias[0], second[0] = size, 0
    return model(
        """g (float[16,32] x) => (float[16,32] y) {
            a = MatMul(x, w)  r = Relu(a)  wide = Gemm(r, w, bias)
            n = MatMul(wide, second)  t = Relu(n)  y = MatMul(t, w) }""",
        w=normal(32, 32, scale=0.2),
        bias=bias,
        second=second,
    )


def test_the_tensor_that_does_most_harm_gets_16_bits(npu, tmp_path):
    proto, feed = with_outlier(200), rows(99)
    written, document = quantise(tmp_path, proto, rows, soc="SM7550")
    assert bits_of(document)["wide"] == 16
    assert {tensor["bits"] for tensor in document["tensors"] if tensor["kind"] == "weights"} == {8}
    assert sqnr(on_npu(npu, written, feed, "SM7550"), on_cpu(proto, feed)) > 25


def test_what_16_bits_cannot_hold_stays_in_floats_where_the_chip_has_them(npu, tmp_path):
    proto, feed = with_outlier(50_000), rows(99)
    written, document = quantise(tmp_path, proto, rows, soc="SM8550")
    assert [name for name, bits in bits_of(document).items() if bits == 32] == ["wide"]
    assert sqnr(on_npu(npu, written, feed, "SM8550"), on_cpu(proto, feed)) > 25
    assert float_ops(npu.report)


def test_a_missed_goal_says_by_how_much_and_where(tmp_path):
    result = command(tmp_path, with_outlier(50_000), rows, soc="SM7550")
    assert result.returncode == 1
    assert "FAILED: misses 25 dB by" in result.stdout
    assert "Most harm is done by 'wide'" in result.stdout


def test_scores_beside_boxes_keep_their_digits(npu, tmp_path):
    proto = model(
        """g (float[16,32] x) => (float[16,12] y) {
            a = MatMul(x, w)  s = Sigmoid(a)  boxes = Mul(s, side)  c = MatMul(x, v)  scores = Sigmoid(c)
            y = Concat<axis=1>(boxes, scores) }""",
        w=normal(32, 4, scale=0.2),
        v=normal(32, 8, scale=0.2),
        side=np.float32(640),
    )
    written, document = quantise(tmp_path, proto, rows)
    feed = rows(99)
    actual = npu.session(written, soc_model="QCS6490").run(None, feed)[0]
    for part in np.s_[:, :4], np.s_[:, 4:]:
        assert sqnr(actual[part], on_cpu(proto, feed)[part]) > 25
    assert [output["name"] for output in document["outputs_on_npu"]] == ["y: boxes", "y: scores"]


BLOCK = model(
    """g (float[1,tokens,64] x, float[1,tokens] mask) => (float[1,tokens,64] y) {
        q = MatMul(x, wq)  k = MatMul(x, wk)  kt = Transpose<perm=[0,2,1]>(k)  scores = MatMul(q, kt)
        hidden = Sub(one, mask)  bias = Mul(hidden, lowest)  masked = Add(scores, bias)  p = Softmax(masked)
        mixed = MatMul(p, x)  sum = Add(mixed, x)
        mean = ReduceMean<axes=[-1]>(sum)  d = Sub(sum, mean)  square = Pow(d, two)
        spread = ReduceMean<axes=[-1]>(square)  safe = Add(spread, tiny)  root = Sqrt(safe)
        unit = Div(d, root)  gained = Mul(unit, gain)  n = Add(gained, shift)
        up = MatMul(n, wq)  h = Add(up, shift)
        a = Div(h, sqrt2)  e = Erf(a)  f = Add(e, one)  g = Mul(h, f)  y = Mul(g, half) }""",
    14,
    wq=normal(64, 64, scale=0.1),
    wk=normal(64, 64, scale=0.03, seed=1),
    gain=1 + normal(64, scale=0.2),
    shift=normal(64, scale=0.2, seed=1),
    lowest=np.finfo(np.float32).min,
    **{name: np.float32(v) for name, v in {"one": 1, "two": 2, "tiny": 1e-5, "sqrt2": 2**0.5, "half": 0.5}.items()},
)


def sentence(seed):
    return {"x": normal(1, 16, 64, seed=seed), "mask": np.ones((1, 16), np.float32)}


@pytest.mark.parametrize("soc", ["QCS6490", "SM7550"])
def test_a_mask_keeps_its_meaning_though_no_sample_has_padding(npu, tmp_path, soc):
    written, _ = quantise(tmp_path, BLOCK, sentence, soc=soc)
    assert {"Gelu", "LayerNormalization"} <= {node.op_type for node in written.graph.node}
    feed = sentence(99)
    unmasked = on_cpu(BLOCK, feed)
    feed["mask"][:, 4:] = 0
    assert sqnr(unmasked, on_cpu(BLOCK, feed)) < 15
    assert sqnr(on_npu(npu, written, feed, soc), on_cpu(BLOCK, feed)) > 25


def test_it_says_when_floats_are_faster(tmp_path):
    proto = model(
        "g (float[1,64,28,28] x) => (float[1,64,28,28] y) { y = Conv<pads=[1,1,1,1]>(x, w) }", w=normal(64, 64, 3, 3)
    )
    result = command(
        tmp_path, proto, lambda seed: {"x": normal(1, 64, 28, 28, seed=seed)}, "--min-sqnr", 55, soc="SM8550"
    )
    assert "Floats are faster on SM8550" in result.stdout


def with_nan(seed):
    sample = picture(seed)
    sample["x"][0, 0, 0, 0] = np.nan if seed == 5 else 0
    return sample


@pytest.mark.parametrize(
    ("proto", "sample_of", "count", "expected"),
    [
        (CNN, picture, 3, "at least 4"),
        (CNN, lambda _: picture(0), 8, "different"),
        (CNN, with_nan, 8, "NaN"),
        (quantized(CNN, picture(0)), picture, 8, "is quantised already"),
        (
            model("g (int32[4] x) => (int32[4] y) { y = Add(x, x) }"),
            lambda seed: {"x": np.int32([seed] * 4)},
            8,
            "nothing to quantise",
        ),
    ],
    ids=["few", "alike", "nan", "quantised", "integers"],
)
def test_refusals(tmp_path, proto, sample_of, count, expected):
    result = command(tmp_path, proto, sample_of, count=count)
    assert (result.returncode, (tmp_path / "q.onnx").exists()) == (2, False)
    assert expected in result.stderr


def test_it_needs_samples(tmp_path):
    result = hexglass("quantize", saved(CNN, tmp_path / "m.onnx"), "-o", tmp_path / "q.onnx")
    assert result.returncode == 2
    assert "random values calibrate nothing" in result.stderr


def test_it_replaces_only_its_own_output(tmp_path):
    saved(CNN, tmp_path / "q.onnx")
    assert command(tmp_path, CNN, picture).returncode == 2
    assert onnx.load(tmp_path / "q.onnx") == CNN
    (tmp_path / "q.onnx").unlink()
    assert [command(tmp_path, CNN, picture).returncode for _ in range(2)] == [0, 0]


def test_the_page_keeps_markup_as_text(tmp_path):
    proto = model('g (float[16,32] x) => (float[16,32] "<b>y") { "<b>y" = MatMul(x, w) }', w=normal(32, 32))
    assert command(tmp_path, proto, rows, "--html", tmp_path / "q.html").returncode == 0
    page = (tmp_path / "q.html").read_text()
    assert "&lt;b&gt;y" in page
    assert "<b>y" not in page


def test_a_model_too_large_for_one_file_has_its_weights_beside_it(cnn, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_LARGEST_EMBEDDED", 1000)
    copy = onnx.load_from_string(cnn[0].SerializeToString())
    onnx.save_model(copy, tmp_path / "trial.onnx", save_as_external_data=True, location="weights")
    for _ in range(2):
        files = writing.write_model(load_model(tmp_path / "trial.onnx"), tmp_path / "q.onnx", [])
    (tmp_path / "weights").unlink()
    assert [file.name for file in files] == ["q.onnx", "q.onnx.data"]
    np.testing.assert_array_equal(on_cpu(onnx.load(files[0]), picture(0)), on_cpu(cnn[0], picture(0)))


@pytest.mark.parametrize("command_name", ["explain", "run"])
def test_a_float_model_on_a_chip_without_floats_is_sent_here(tmp_path, command_name):
    result = hexglass(command_name, saved(CNN, tmp_path / "m.onnx"), "--soc", "QCS6490", "--dim", "batch=1")
    assert result.returncode == 1
    assert "hexglass quantize MODEL -o OUT.onnx --inputs SAMPLES --soc QCS6490" in " ".join(result.stdout.split())
