import onnx
import pytest
from command_line import hexglass, save, strict_json
from graphs import model, normal

from hexglass.model.loading import Model
from hexglass.running.work import Work, work_by_value
from hexglass.tools.explaining.explanation import explain_model

OPEN = "g (float[batch,?] x, float[rows,4] v) => (float[?,?] y, float[?,4] z) { y = Tanh(x)  z = Neg(v) }"
SPLIT_BY_DET = "g (float[2,3,3] x) => (float[2] y) { a = Tanh(x)  b = Det(a)  y = Exp(b) }"


def test_open_dimensions_need_no_flags_and_the_remedy_names_all_that_are_left(tmp_path):
    path = save(tmp_path, OPEN)
    result = hexglass("explain", path, "--dim", "batch=2")
    assert result.returncode == 0
    assert "2 nodes in 1 region, with 100% of the work. Give --dim x:1=N --dim rows=N to see" in result.stdout

    refused = hexglass("explain", path, "--dim", "batch=2", "--option", "max_shapes=0")
    assert refused.returncode == 1
    assert "Give --dim x:1=N --dim rows=N." in refused.stdout
    assert "2 of 2 nodes stay on the CPU" in refused.stdout

    cured = hexglass("explain", path, "--dim", "batch=2", "--dim", "x:1=3", "--dim", "rows=1")
    assert (cured.returncode, cured.stderr) == (0, "")
    assert "Every node runs on the NPU, in 1 partition." in cured.stdout


def test_no_dim_is_offered_for_a_size_that_follows_from_values():
    graph = model("g (float[4] x) => (float[1,found] y) { n = NonZero(x)  y = Cast<to=1>(n) }")
    (reason,) = [reason for reason in explain_model(Model(graph), {}).reasons if reason.cause == "dynamic_shape"]
    assert "no --dim helps" in reason.remedy
    assert reason.work.is_lower_bound


def test_the_costliest_reason_comes_first_in_the_backends_words(tmp_path, shim):
    graph = """g (float[2,2] m, float[1,1,4,4,4] small, float[1,1,6,6,6] large) => (float y, float[?,?,?,?,?] z) {
        d1 = Det(m)  n = Neg(m)  d2 = Det(n)  t = Tanh(m)  d3 = Det(t)  e = Add(d1, d2)  y = Add(e, d3)
        p = Conv<dilations=[2,2,2]>(small, w)  z = Conv<dilations=[2,2,2]>(large, w) }"""
    onnx.save(model(graph, w=normal(1, 1, 2, 2, 2)), tmp_path / "model.onnx")
    backend = shim(spoil_op="Conv3d")["backend_path"]
    text = hexglass("explain", tmp_path / "model.onnx", f"--option=backend_path={backend}").stdout
    order = ["2 nodes (Conv)", "'z': HTP refuses Conv3d", "backend: ", "Likewise 'p'", "3 nodes (Det)"]
    assert sorted(order, key=text.index) == order
    assert text.count("accept it on the CPU with cpu_nodes") == 2


def test_json_tells_what_crosses_each_edge(tmp_path):
    result = hexglass("explain", save(tmp_path, SPLIT_BY_DET), "--json")
    document = strict_json(result.stdout)
    assert (result.returncode, document["ok"], document["internal_bytes"]) == (1, False, 72 + 8)
    crossings = [crossing for partition in document["partitions"] for crossing in partition["crossings"]]
    assert [(each["name"], each["direction"], each["peers"], each["bytes"]) for each in crossings] == [
        ("x", "in", ["model input"], 72),
        ("a", "out", ["CPU"], 72),
        ("b", "in", ["CPU"], 8),
        ("y", "out", ["model output"], 8),
    ]
    assert [(node["depth"], node["placement"]) for node in document["nodes"]] == [(0, "npu"), (1, "cpu"), (2, "npu")]


def test_fusions_are_listed_and_requested_nodes_are_no_problem(tmp_path):
    graph = """g (float[2,8] x) => (float[2,8] z) <float r = {1.4142135}, float one = {1}, float half = {0.5}> {
        a = Div(x, r)  b = Erf(a)  c = Add(b, one)  d = Mul(x, c)  y = Mul(d, half)  z = Tanh(y) }"""
    result = hexglass("explain", save(tmp_path, graph), "--option", "cpu_nodes=z")
    assert result.returncode == 0
    assert "5 nodes into 1 Gelu: 'a', 'b', 'c', 'd', 'y'" in result.stdout
    assert "5 of 6 nodes on the NPU; cpu_nodes asks for the rest" in result.stdout


def test_nodes_in_a_branch_have_their_work_and_come_after_their_inputs():
    graph = """g (bool flag, float[2,2] x) => (float[2,2] y) { a = Tanh(x)  y = If(flag) <
        then_branch = t () => (float[2,2] b) { b = MatMul(a, a) },
        else_branch = e () => (float[2,2] d) { d = Neg(a) }> }"""
    nodes = {node.verdict["name"]: node for node in explain_model(Model(model(graph)), {}).nodes}
    assert (nodes["b"].depth, nodes["b"].work, nodes["b"].verdict["placement"]) == (1, Work(8), "npu")


@pytest.mark.parametrize(
    ("inputs", "node", "work"),
    [
        ("float[5,2,3] a, float[3,7] b", "MatMul(a, b)", Work(5 * 2 * 3 * 7)),
        ("float[3,2] a, float[7,3] b", "Gemm<transA=1, transB=1>(a, b)", Work(2 * 3 * 7)),
        ("float[1,4,5,5] a, float[6,2,3,3] b", "Conv<group=2>(a, b)", Work(6 * 3 * 3 * 2 * 3 * 3)),
        ("float[1,4,5,5] a, float[4,6,2,2] b", "ConvTranspose(a, b)", Work(4 * 5 * 5 * 6 * 2 * 2)),
        ("float[5,2,3] a, float[3,7] b", 'Einsum<equation="...ij,jk->...ik">(a, b)', Work(5 * 2 * 3 * 7)),
        ("float[9,1,3] a, float[1,8,3] w, float[1,8,2] r", "LSTM<hidden_size=2>(a, w, r)", Work(9 * 8 * (3 + 2))),
        ("float[1000,4] a, int64[2] b", "Gather(a, b)", Work(8)),
        ("float[6,4] a", "ReduceMax(a)", Work(24)),
        ("float[n,3] a, float[3,7] b", "MatMul(a, b)", Work(21, is_lower_bound=True)),
    ],
)
def test_work_follows_from_shapes(inputs, node, work):
    graph = model(f"g ({inputs}) => (float[] z) {{ y = {node}  z = Neg(y) }}")
    assert work_by_value(Model(onnx.shape_inference.infer_shapes(graph)))["y"] == work


@pytest.mark.parametrize(
    ("arguments", "fragment"),
    [(["--dim", "m=2"], "no dimension 'm'"), (["--soc", "Z80"], "Z80"), (["--html", "."], "cannot write .")],
)
def test_a_bad_argument_is_one_line_and_status_2(tmp_path, arguments, fragment):
    path = save(tmp_path, "g (float[4] x) => (float[4] y) { y = Neg(x) }")
    result = hexglass("explain", path, *arguments, cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout, fragment in line) == (2, "", True)
