"""What `compare` blames and cures, on small likenesses of real faults."""

import numpy as np
import pytest
from graphs import model, normal

from hexglass.errors import NpuError
from hexglass.model.loading import Model
from hexglass.model.workload import Workload
from hexglass.running.cpu_check import check_against_cpu
from hexglass.running.npu import compile_for_npu
from hexglass.tools.comparing.analysis import analyse
from hexglass.tools.comparing.result import Kind

F32 = np.float32
X = normal(4, 8)
SQUARES = """g (float[4,8] x) => (float[4,8] y) {
    [before] a = Add(x, x) [square] s = Mul(a, a) [root] r = Sqrt(s) [after] y = Sub(r, x) }"""


def compared(proto, *samples, options=None, min_sqnr=25, **settings):
    """Also runs any cure again, as its user would."""
    workload = Workload(Model(proto), list(samples))
    result = analyse("model", workload, options or {}, min_sqnr, **settings)
    if result.cure:
        assert check_against_cpu(workload, dict([result.cure.option.split("=", 1)]), min_sqnr).passed
    return result


def rows(result):
    return {row.name: row for row in result.nodes}


def chain(*steps):
    body = " ".join(f"[n{i}] v{i + 1} = {step.format(f'v{i}')}" for i, step in enumerate(steps))
    return f"g (float[4,8] v0) => (float[4,8] v{len(steps)}) {{ {body} }}"


def planted_chain():
    steps = ["Neg({})", "Add({}, one)"] * 15
    steps[16:19] = ["Mul({}, big)", "Mul({0}, {0})", "Sqrt({})"]
    steps[19] = "Div({}, big)"
    return model(chain(*steps), one=F32(1), big=F32(1000))


def test_finds_an_overflow_planted_in_a_chain_of_30():
    result = compared(planted_chain(), {"v0": X})
    assert (result.kind, result.blamed) == (Kind.OVERFLOW, "n17")
    assert (result.cure.cpu_nodes, result.cure.partitions) == (["n17", "n18"], 2)
    assert [(row.depth, row.placement) for row in result.nodes] == [(depth, "npu") for depth in range(1, 31)]
    later = rows(result)["n22"]
    assert later.accumulated.sqnr_db < 25 < 50 < later.own.sqnr_db
    first = result.histograms[0]
    assert (first.node, sum(first.cpu), sum(first.npu)) == ("n17", 32, 32)
    assert first.cpu != first.npu


def test_small_batches_find_the_same():
    whole, batched = (compared(model(SQUARES), {"x": X * 400}, max_bytes=size) for size in (10**6, 300))
    assert batched.blamed == "square"
    assert [row.own for row in batched.nodes] == [row.own for row in whole.nodes]


ATTENTION_THEN_NORM = """g (float[4,8] x, float[4,8] mask) => (float[4,8] y) {
    [hidden] h = Sub(one, mask) [bias] b = Mul(h, lowest) [masked] m = Add(x, b) [attend] p = Softmax(m)
    [grow] v = Mul(p, gain)
    [square] s = Pow(v, two) [largest] e = ReduceMax(s, last) [root] r = Sqrt(e) [norm] y = Div(v, r) }"""


def attention(gain):
    constants = {"one": F32(1), "two": F32(2), "lowest": np.finfo(F32).min, "last": [-1], "gain": F32(gain)}
    return compared(model(ATTENTION_THEN_NORM, **constants), {"x": X, "mask": np.tril(np.ones((4, 8), F32), 3)})


def test_a_clamped_mask_before_the_overflow_is_not_blamed():
    result = attention(gain=5000)
    assert (result.kind, result.blamed) == (Kind.OVERFLOW, "square")
    assert (rows(result)["bias"].kind, rows(result)["bias"].reaches_outputs) == (Kind.OVERFLOW, False)
    assert not {"bias", "masked", "attend"} & set(result.cure.cpu_nodes)


def test_a_clamped_mask_alone_is_no_problem():
    result = attention(gain=2)
    assert (result.ok, result.blamed, result.cure) == (True, None, None)
    assert [row.name for row in rows(result).values() if row.kind] == []


def test_underflow():
    steps = ("Sin({})", "Mul({}, small)", "Mul({0}, {0})", "Sqrt({})", "Div({}, small)", "Cos({})")
    result = compared(model(chain(*steps), small=F32(1e-4)), {"v0": X})
    assert (result.kind, result.blamed) == (Kind.UNDERFLOW, "n2")
    assert "n2" in result.cure.cpu_nodes


def test_integer_overflow():
    graph = """g (int64[3] x, float[4,8] f) => (int64[3] y, float[4,8] z) {
        [square] s = Mul(x, x) [back] y = Sub(s, x) z = Sin(f) }"""
    result = compared(model(graph), {"x": np.array([3, 100_000, 7]), "f": X})
    assert (result.kind, result.blamed, result.cure.cpu_nodes) == (Kind.INTEGER_OVERFLOW, "square", ["square", "back"])


def test_the_cure_for_a_step_function_includes_what_feeds_it():
    x = np.full((4, 8), 1.4999, F32)
    result = compared(model(chain("Add({0}, {0})", "Floor({})", "Sin({})", "Cos({})", "Abs({})")), {"v0": x})
    assert (result.kind, result.blamed, result.cure.cpu_nodes) == (Kind.WRONG_OP, "n1", ["n0", "n1"])
    assert "rounding" in result.verdict


def with_a_wrong_sine(monkeypatch, *modules):
    """In these modules' sessions, the NPU is handed Cos wherever it would have run Sin."""

    def compile_wrongly(given, options, *rest):
        wrong = type(given.proto).FromString(given.proto.SerializeToString())
        for node in wrong.graph.node:
            if node.op_type == "Sin" and node.name not in (options.get("cpu_nodes") or ()):
                node.op_type = "Cos"
        return compile_for_npu(Model(wrong, given.folder), options, *rest)

    for module in modules:
        monkeypatch.setattr(f"hexglass.tools.comparing.{module}.compile_for_npu", compile_wrongly)
    return compared(model(chain(*["Tanh({})"] * 3, "Sin({})", *["Tanh({})"] * 3)), {"v0": X})


def test_an_op_that_computes_something_else(monkeypatch):
    result = with_a_wrong_sine(monkeypatch, "analysis", "measuring", "cure")
    assert (result.kind, result.blamed, result.cure.cpu_nodes) == (Kind.WRONG_OP, "n3", ["n3"])
    assert "neither range nor rounding" in result.verdict


def test_a_fault_that_tapping_hides_is_told_and_still_cured(monkeypatch):
    result = with_a_wrong_sine(monkeypatch, "analysis", "cure")
    assert (result.ok, result.blamed) == (False, None)
    assert "differs from the untapped model's" in result.notes[0]
    assert "n3" in result.cure.cpu_nodes


def test_gradual_drift():
    """Each round of this map doubles the error that it is given."""
    steps = ["Mul({0}, {0})", "Sub({}, two)"] * 11
    result = compared(model(chain(*steps), two=F32(2)), {"v0": np.tanh(X) * 1.9})
    assert result.kind == Kind.DRIFT
    assert all(row.own.sqnr_db > 40 for row in result.nodes)
    assert not rows(result)[result.blamed].accumulated.agrees
    assert len(result.cure.cpu_nodes) < len(steps) - 4


def test_the_worst_of_several_samples_counts():
    assert compared(model(SQUARES), {"x": X}).ok
    assert compared(model(SQUARES), {"x": X}, {"x": X * 400}, {"x": X}).blamed == "square"


def test_a_fusion_is_judged_as_one():
    graph = """g (float[4,8] x) => (float[4,8] y) {
        d = Div(x, root2) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half) }"""
    result = compared(model(graph, root2=F32(2**0.5), one=F32(1), half=F32(0.5)), {"x": X})
    assert [(row.fusion, row.own is not None) for row in result.nodes] == [("Gelu", False)] * 4 + [("Gelu", True)]
    assert not result.notes


def test_the_cure_keeps_the_users_own_cpu_nodes():
    result = compared(model(SQUARES), {"x": X * 400}, options={"cpu_nodes": "before"})
    assert result.cure.cpu_nodes == ["before", "square", "root"]
    assert (rows(result)["before"].placement, rows(result)["before"].own) == ("cpu", None)


def test_the_cure_uses_the_names_that_inlining_makes():
    graph = """g (float[4,8] x) => (float[4,8] y) { a = HardSwish(x) r = local.Norm(a) y = Add(r, x) }
        <domain: "local", opset_import: ["": 18]> Norm(p) => (q) { s = Mul(p, p) [root] q = Sqrt(s) }"""
    result = compared(model(graph), {"x": np.abs(X) * 400})
    assert [row.op_type for row in result.nodes] == ["HardSwish", "Mul", "Sqrt", "Add"]
    assert result.blamed in result.cure.cpu_nodes


def test_a_fault_inside_a_branch_is_blamed_on_the_branch_and_cured_inside_it():
    graph = """g (float[4,8] x, bool c) => (float[4,8] y) { a = Add(x, x)
        [branch] b = If(c) <then_branch = t () => (float[4,8] r) { [square] s = Mul(a, a) [root] r = Sqrt(s) },
                            else_branch = e () => (float[4,8] n) { n = Neg(a) }>
        y = Sub(b, x) }"""
    result = compared(model(graph), {"x": X * 400, "c": np.array(True)})
    assert result.blamed == "branch"
    assert {"root", "square"} <= set(result.cure.cpu_nodes)


def test_a_float16_model_is_measured_node_by_node():
    result = compared(model(SQUARES.replace("float[", "float16[")), {"x": (X * 400).astype(np.float16)})
    assert result.kind == Kind.OVERFLOW
    assert [row.name for row in result.nodes if row.own] == ["before", "square", "root", "after"]


@pytest.mark.parametrize(
    ("graph", "settings", "said"),
    [
        ("g (float[4,8] x) => (float[4,8] y) { y = Mul(x, x) }", {}, "that leaves any node on the NPU"),
        (SQUARES, {"cure_seconds": 0}, "No cure was found in 0 s"),
        (SQUARES.replace("[square]", '["a;b"]'), {}, "cannot name 'a;b'"),
        (SQUARES.replace("square", "s" * 9000), {}, "maximum length"),
    ],
    ids=["all on the CPU", "no time", "a semicolon", "too long"],
)
def test_says_why_there_is_no_cure(graph, settings, said):
    result = compared(model(graph), {"x": X * 400}, **settings)
    assert (result.kind, result.cure) == (Kind.OVERFLOW, None)
    assert said in " ".join(result.notes)


def test_refuses_to_compare_the_cpu_with_itself():
    with pytest.raises(NpuError, match="nothing ran on the NPU"):
        compared(model(SQUARES), {"x": X}, options={"cpu_nodes": "before;square;root;after"})
