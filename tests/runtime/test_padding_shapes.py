"""Shapes are rounded up to buckets where that leaves the answer as it is, and only there."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from generation import on_cpu, sqnr
from graphs import model, normal
from logs import loud
from sessions import open_session

import hexglass

WEIGHTS = {
    "w": normal(16, 16, scale=0.4),
    "k": normal(16, 16, 3, scale=0.3),
    "bias": normal(16),
    "gain": np.ones(16, "f"),
    "table": normal(50, 16),
    "one": np.int64([1]),
    "last": np.int64([-1]),
    "end": np.int64([2**31]),
    "low": np.float32(-1e4),
    "zero": np.float32(0),
    "two": np.float32(2),
}
_EMBED = "e = Gather(table, ids)  x = MatMul(e, w)  seen = Cast<to=9>(mask)"
_ATTEND = """t = Transpose<perm=[0,2,1]>(x)  s = MatMul(x, t)  keys = Unsqueeze(seen, one)  b = Where(keys, zero, low)
    m = Add(s, b)  p = Softmax(m)  a = MatMul(p, x)"""
_ROWS = "rows = Unsqueeze(seen, last)"


def of_tokens(nodes):
    return _using(f"g (int64[batch,n] ids, int64[batch,n] mask) => (float[] y) {{ {_EMBED} {nodes} }}")


def of_frames(nodes):
    return _using(f"g (float[batch,n,16] f) => (float[] y) {{ x = MatMul(f, w) {nodes} }}")


def _using(graph):
    return model(graph, **{name: value for name, value in WEIGHTS.items() if re.search(rf"\b{name}\b", graph)})


ENCODER = of_tokens(f"{_ATTEND}  y = Tanh(a)")
_CONV = "c = Transpose<perm=[0,2,1]>(x)  d = Conv<pads=[1,1]>(c, k, bias)"
SOUND = {
    "attention": ENCODER,
    "masked mean": of_tokens(
        f"""{_ATTEND} {_ROWS}  r = Cast<to=1>(rows)  kept = Mul(a, r)  sum = ReduceSum(kept, one)
        count = ReduceSum(r, one)  y = Div(sum, count)"""
    ),
    "masked maximum": of_tokens(f"{_ROWS}  kept = Where(rows, x, low)  y = ReduceMax(kept, one)"),
    "each frame alone": of_frames("y = LayerNormalization(x, gain, bias)"),
    "the last frame": of_frames("u = Tanh(x)  y = Slice(u, last, end, one)"),
}
UNSOUND = {
    "mean": of_frames("y = ReduceMean(x, one)"),
    "norm": of_frames("c = Transpose<perm=[0,2,1]>(x)  y = InstanceNormalization(c, gain, bias)"),
    "maximum": of_frames("y = ReduceMax(x, one)"),
    "maximum that padding never wins": of_frames("u = Abs(x)  y = ReduceMax(u, one)"),
    "maximum after a convolution": of_frames(f"{_CONV}  u = Relu(d)  y = ReduceMax(u, last)"),
    "attention": of_frames("t = Transpose<perm=[0,2,1]>(x)  s = MatMul(x, t)  p = Softmax(s)  y = MatMul(p, x)"),
    "fused attention": of_frames("y = com.microsoft.MultiHeadAttention<num_heads=1>(x, x, x)"),
    "two convolutions": of_frames(f"{_CONV}  u = Relu(d)  y = Conv<pads=[1,1]>(u, k)"),
    "mean behind a threshold": of_frames("u = ReduceMean(x, one)  v = Sub(u, two)  r = Relu(v)  y = Add(x, r)"),
    "NaN in the padding": of_frames("u = ReduceL2(x, last)  y = Div(x, u)"),
}


def request(graph, batch, length, seed=0):
    random = np.random.default_rng([batch, length, seed])
    if graph.graph.input[0].name == "f":
        return {"f": random.standard_normal((batch, length, 16), "f")}
    mask = np.arange(length) < random.integers(1, length + 1, (batch, 1))
    return {"ids": random.integers(2, 50, (batch, length)), "mask": mask.astype(np.int64)}


def assert_right(session, graph, feed):
    [actual], [expected] = session.run(None, feed), on_cpu(graph).run(None, feed)
    assert actual.shape == expected.shape
    assert sqnr(actual, expected) > 35


def serve(session, graph, sizes):
    for batch, length in sizes:
        assert_right(session, graph, request(graph, batch, length))


def compiled(npu):
    [region] = npu.report["regions"]
    return [tuple(shape["inputs"][0]["shape"][:2]) for shape in region["shapes"]]


@pytest.mark.parametrize("fallback", [True, False])
@pytest.mark.parametrize("name", SOUND)
def test_many_shapes_take_a_few_buckets(npu, capfd, name, fallback):
    session = npu.session(SOUND[name], fallback=fallback)
    sizes = [(2, 20), (3, 9), (1, 30), (5, 17), (1, 2), (2, 16), (4, 33), (1, 32), (7, 5)]
    serve(session, SOUND[name], sizes)
    assert compiled(npu) == [(2, 20), (1, 16), (1, 32), (1, 64)]
    assert [shape["dropped"] for shape in npu.report["regions"][0]["shapes"]] == [True, False, False, False]
    status = hexglass.status(session)
    assert (status["npu_runs"], status["cpu_runs"], status["padded_runs"]) == (9, 0, 6)
    given = 2 * 20 + sum(batch * max(16, 1 << (length - 1).bit_length()) for batch, length in sizes[1:])
    assert status["padded_share"] == pytest.approx(1 - sum(map(np.prod, sizes)) / given)
    assert loud(capfd.readouterr().err) == []


@pytest.mark.parametrize("name", UNSOUND)
def test_padding_that_would_show_is_not_taken(npu, name):
    session, lengths = npu.session(UNSOUND[name]), [100, 90, 70, 3]
    serve(session, UNSOUND[name], [(1, length) for length in lengths])
    assert compiled(npu) == [(1, length) for length in lengths]


def test_rows_that_see_each_other_are_not_run_in_pieces(npu):
    graph = of_tokens("zeroth = Sub(one, one)  u = ReduceMean(x, zeroth)  y = Sub(x, u)")
    session = npu.session(graph)
    for batch, length in (2, 5), (3, 7), (4, 9):
        assert_right(session, graph, request(graph, batch, length))
    assert compiled(npu) == [(2, 5), (3, 16), (4, 16)]


def test_a_large_batch_runs_in_larger_pieces_and_a_length_that_never_varies_is_kept(npu):
    serve(npu.session(ENCODER), ENCODER, [(1, 20), (3, 20), (21, 20), (16, 20), (130, 20)])
    assert compiled(npu) == [(1, 20), (8, 20), (64, 20)]


def test_a_row_whose_mask_hides_all_keeps_its_shape_and_others_are_still_padded(npu):
    session = npu.session(ENCODER)
    serve(session, ENCODER, [(1, 20), (1, 9)])
    blank = request(ENCODER, 1, 7)
    assert_right(session, ENCODER, blank | {"mask": 0 * blank["mask"]})
    serve(session, ENCODER, [(1, 11)])
    assert compiled(npu) == [(1, 20), (1, 16), (1, 7)]


_SCORES = "t = Transpose<perm=[0,2,1]>(x)  s = MatMul(x, t)  keys = Unsqueeze(seen, one)"
_BLINDS = {
    "queries": f"{_ROWS}  shown = And(rows, keys)",
    "window": """n = Shape<start=1>(ids)  count = Squeeze(n)  step = Squeeze(one)  first = Sub(step, step)
        at = Range(first, count, step)  down = Unsqueeze(at, one)  apart = Sub(at, down)  far = Abs(apart)
        reach = Constant<value_int=4>()  near = Less(far, reach)  shown = And(near, keys)""",
}


@pytest.mark.parametrize("blind", _BLINDS)
def test_a_mask_that_leaves_a_query_blind_is_right_also_after_the_checks(npu, blind):
    graph = of_tokens(f"{_SCORES} {_BLINDS[blind]}  m = Where(shown, s, low)  p = Softmax(m)  y = MatMul(p, x)")
    session = npu.session(graph)
    for length, seen in (20, 20), (9, 9), (10, 10), (11, 11), (13, 12), (12, 3), (14, 14):
        assert_right(session, graph, request(graph, 1, length) | {"mask": (np.arange(length) < seen)[None].astype(int)})
    assert compiled(npu) == [(1, 20), (1, 16), (1, 13), (1, 12)]


def test_another_input_of_zeros_and_ones_does_not_vouch_for_the_mask(npu):
    graph = of_tokens(f"{_ATTEND}  kinds = Gather(table, kind)  y = Add(a, kinds)")
    graph.graph.input.add().CopyFrom(graph.graph.input[0])
    graph.graph.input[2].name = "kind"
    session = npu.session(graph)
    for length, second, seen in (20, 9, 1), (9, 4, 1), (10, 99, 1), (11, 99, 1), (12, 99, 1), (7, 99, 0):
        more = {"kind": (np.arange(length) >= second)[None].astype(int), "mask": np.full((1, length), seen)}
        assert_right(session, graph, request(graph, 1, length) | more)
    assert compiled(npu) == [(1, 20), (1, 16), (1, 7)]


def test_an_axis_that_an_input_indexes_keeps_its_size(npu):
    graph = _using("g (float[1,n,16] f, int64[1] at) => (float[] y) { x = MatMul(f, w)  y = Gather<axis=1>(x, at) }")
    session = npu.session(graph)
    for length, at in (20, 0), (9, 0), (10, 0), (11, 0), (12, -1):
        assert_right(session, graph, request(graph, 1, length) | {"at": np.int64([at])})


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    "fault", [{"mask": np.ones((1, 10), int)}, {"ids": np.arange(9)[None] + 99}], ids=["shape", "id"]
)
def test_a_malformed_request_costs_no_buckets(place, fault, tmp_path):
    session = open_session(ENCODER, report_path=tmp_path / "report.json")
    serve(session, ENCODER, [(1, 20), (1, 5)][:place])
    with pytest.raises(Exception, match="Non-zero status"):
        session.run(None, request(ENCODER, 1, 9) | fault)
    serve(session, ENCODER, [(1, 21), (1, 11), (1, 12), (1, 13)])
    assert hexglass.status(session)["padded_runs"] >= 3


def test_a_warm_up_on_zeros_does_not_settle_the_question(npu):
    session = npu.session(ENCODER)
    for length in 4, 6:
        session.run(None, dict.fromkeys(["ids", "mask"], np.zeros((1, length), np.int64)))
    serve(session, ENCODER, [(1, 9), (1, 11)])
    assert compiled(npu) == [(1, 4), (1, 6), (1, 16)]


def test_a_bucket_beyond_the_models_limit_is_made_smaller(npu):
    places = "n = Shape<start=1, end=2>(x)  z = Sub(one, one)  at = Slice(table, z, n)  y = Add(x, at)"
    graph = of_frames(places)
    serve(npu.session(graph), graph, [(1, 5), (1, 20), (1, 40), (1, 35), (1, 49)])
    assert compiled(npu) == [(1, 5), (1, 32), (1, 48), (1, 49)]


def test_a_model_that_changes_its_ways_within_a_bucket_is_not_padded_there(npu):
    graph = model(
        """g (float[batch,n,16] f) => (float[] y) {
            n = Shape<start=1, end=2>(f)  long = Greater(n, limit)  scale = Where(long, a, b)  x = MatMul(f, w)
            y = Mul(x, scale) }""",
        limit=np.int64(70),
        a=np.float32(1),
        b=np.float32(2),
        w=WEIGHTS["w"],
    )
    serve(npu.session(graph), graph, [(1, 5), (1, 100), (1, 66)])
    assert compiled(npu) == [(1, 5), (1, 100), (1, 66)]


def test_a_shape_that_has_come_to_stay_is_compiled_exactly(npu):
    session, feed = npu.session(ENCODER), request(ENCODER, 1, 9)
    serve(session, ENCODER, [(1, 20)])
    for _ in range(64):
        session.run(None, feed)
    assert compiled(npu) == [(1, 20), (1, 16), (1, 9)]


@pytest.mark.parametrize("options", [{"pad_shapes": False}, {"verify": "off"}], ids=str)
def test_only_its_own_option_turns_padding_off(npu, options):
    serve(npu.session(ENCODER, **options), ENCODER, [(1, 20), (1, 9)])
    assert compiled(npu) == [(1, 20), (1, 9 if "pad_shapes" in options else 16)]


def test_threads_that_bring_many_shapes_at_once():
    session = open_session(ENCODER)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda size: serve(session, ENCODER, [(1 + size % 3, 2 + size)]), range(30)))
    assert hexglass.status(session)["npu_runs"] == 30


def test_a_bucket_is_repaired_like_any_other_shape():
    graph = of_frames("u = Mul(x, x)  v = Mul(u, u)  y = LayerNormalization(v, gain)")
    session = open_session(graph)
    serve(session, graph, [(1, 20)])
    for length in 9, 10, 11:
        assert_right(session, graph, {"f": 30 * request(graph, 1, length)["f"]})
        status = hexglass.status(session, wait=True)
    assert (status["npu_runs"], status["cpu_runs"], len(status["repairs"])) == (3, 1, 1)
    assert status["padded_runs"] >= 2
