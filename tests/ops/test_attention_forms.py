"""Every spelling of attention gets the form that suits its sizes, and a decoder's cache stays out of the NPU's way."""

import dataclasses

import numpy as np
import onnxruntime as ort
import pytest
from generation import on_cpu, sqnr
from graphs import check_node, model, normal, one_node
from rewriting import attention, check, rewrites_of

from bench import decoders

SIZES = decoders.Sizes(layers=1, hidden=192, heads=6, kv_heads=2, mlp=64)
UNPACKINGS = {
    "by kind": (
        "s = Reshape(f, by_kind)  t = Transpose<perm=[2,0,3,1,4]>(s)  q5, k5, v5 = Split<num_outputs=3>(t) "
        "q = Squeeze(q5, zero)  k = Squeeze(k5, zero)  v = Squeeze(v5, zero)"
    ),
    "gathered": (
        "s = Reshape(f, by_kind)  t = Transpose<perm=[2,0,3,1,4]>(s) "
        "q = Gather(t, first)  k = Gather(t, second)  v = Gather(t, third)"
    ),
    "by head": "s = Reshape(f, by_head)  t = Transpose<perm=[0,2,1,3]>(s)  q, k, v = Split<axis=3, num_outputs=3>(t)",
}


def packed_attention(batch, tokens, unpacking, *, after="Identity(p)", outputs=""):
    heads, size = 3, 32
    return model(
        f"""g (float[{batch},{tokens},16] x) => (float[] y{outputs}) {{
        m = MatMul(x, w)  f = Add(m, b)  {UNPACKINGS[unpacking]}  kt = Transpose<perm=[0,1,3,2]>(k)
        scores = MatMul(q, kt)  p = Softmax(scores)  shares = {after}  c = MatMul(shares, v)
        j = Transpose<perm=[0,2,1,3]>(c)  y = Reshape(j, joined) }}""",
        w=normal(16, 3 * heads * size, scale=0.1),
        b=normal(3 * heads * size, scale=0.1),
        by_kind=[batch, tokens, 3, heads, size],
        by_head=[batch, tokens, heads, 3 * size],
        joined=[batch, tokens, heads * size],
        zero=[0],
        **{name: np.int64(index) for index, name in enumerate(("first", "second", "third"))},
    )


def decoder_step(form, tokens, held, sizes=SIZES, **settings):
    graph = form(sizes, tokens, held, **settings)
    return graph, decoders.feeds(graph, sizes, tokens, held)


def genai(sizes, tokens, held):
    return decoders.genai(sizes, tokens, held, held + tokens)


@pytest.mark.parametrize(
    ("tokens", "heads", "size", "mask", "groups"),
    [
        (128, 5, 32, "1,1,1", 2),
        (128, 5, 32, "1,5,1", 2),
        (77, 3, 32, "1,1,77", 3),
        (96, 2, 24, "1,1,1", 2),
        (16, 5, 32, "1,1,1", 1),
    ],
)
def test_split_heads_makes_groups_by_the_sizes(npu, tokens, heads, size, mask, groups):
    result = check(npu, "split_heads", attention(tokens, heads, size, mask=mask), applies=groups > 1)
    softmaxes = [op for op in result.report["partitions"][0]["ops"] if op["type"] == "Softmax"]
    assert [set(op["origin"]) - {"y"} for op in softmaxes] == [{"softmax"}] * groups


@pytest.mark.parametrize(
    ("batch", "tokens", "size", "is_rotated", "groups"),
    [
        (2, 128, 32, False, 3),
        (2, 130, 32, False, 1),
        (2, 128, 64, True, 1),
        (1, 128, 64, True, 1),
        (1, 128, 128, True, 3),
    ],
)
def test_split_heads_minds_batches_and_rotations(npu, batch, tokens, size, is_rotated, groups):
    project = "{0}f = MatMul(x, {0}w)  {0}s = Reshape({0}f, split)  {0} = Transpose<perm={1}>({0}s)"
    rotate = """front = Slice(q, zero, half, last)  back = Slice(q, half, end, last)  minus = Neg(back)
        swapped = Concat<axis=3>(minus, front)  a = Mul(q, cosines)  b = Mul(swapped, sines)  r = Add(a, b)"""
    graph = f"""g (float[{batch},{tokens},16] x) => (float[] y) {{
        {project.format("q", [0, 2, 1, 3])}  {project.format("k", [0, 2, 3, 1])}  {project.format("v", [0, 2, 1, 3])}
        {rotate if is_rotated else "r = Identity(q)"}
        s = MatMul(r, k)  p = Softmax(s)  c = MatMul(p, v)
        j = Transpose<perm=[0,2,1,3]>(c)  y = Reshape(j, joined) }}"""
    constants = {f"{name}w": normal(16, 3 * size, scale=0.1, seed=seed) for seed, name in enumerate("qkv")}
    constants |= {"split": [batch, tokens, 3, size], "joined": [batch, tokens, 3 * size]}
    if is_rotated:
        angles = normal(tokens, size)
        constants |= {"cosines": np.cos(angles), "sines": np.sin(angles)}
        constants |= {"zero": [0], "half": [size // 2], "end": [size], "last": [3]}
    result = check(npu, "split_heads", model(graph, **constants), applies=groups > 1)
    assert result.op_types.count("Softmax") == groups


@pytest.mark.parametrize(
    ("batch", "tokens", "mask", "applies"),
    [
        (2, 128, "2,1,1", True),
        (3, 40, "3,1,1", True),
        (1, 128, "1,1,1", False),
        (2, 16, "2,1,1", False),
        (2, 50, "2,1,1", False),
        (2, 40, "2,1,40", False),
    ],
)
def test_spread_masks(npu, batch, tokens, mask, applies):
    result = check(npu, "spread_masks", attention(tokens, 3, 32, batch=batch, mask=mask), applies=applies)
    assert result.op_types.count("Tile") == applies


@pytest.mark.parametrize("unpacking", UNPACKINGS)
@pytest.mark.parametrize(("batch", "tokens", "groups"), [(1, 70, 3), (2, 10, 1)])
def test_split_heads_cuts_packed_weights(npu, unpacking, batch, tokens, groups):
    graph = packed_attention(batch, tokens, unpacking)
    # Weights that alternate by head have no range of columns for all queries.
    is_cut = groups > 1 or unpacking != "by head"
    result = check(npu, "split_heads", graph, applies=is_cut)
    assert result.op_types.count("FullyConnected") == (3 * groups if is_cut else 1)


def test_split_heads_follows_shares_that_are_read_twice(npu):
    result = check(npu, "split_heads", packed_attention(1, 70, "by kind", after="Mul(p, p)"))
    assert result.op_types.count("Softmax") == 3


@pytest.mark.parametrize("outputs", [", float[] p", ", float[] q, float[] k, float[] v"])
def test_split_heads_does_no_work_twice(npu, outputs):
    result = npu.assert_matches_cpu(packed_attention(1, 70, "by kind", outputs=outputs), atol=0.005)
    assert result.op_types.count("FullyConnected") == 1
    assert result.op_types.count("Softmax") == (1 if outputs.endswith("p") else 3)


def test_split_heads_keeps_a_batch_inside_the_queries(npu):
    project = "{0}f = MatMul(x, {0}w)  {0}s = Reshape({0}f, split)  {0} = Transpose<perm={1}>({0}s)"
    graph = f"""g (float[128,2,16] x) => (float[] y) {{
        {project.format("q", [1, 0, 2])}  {project.format("k", [1, 2, 0])}  {project.format("v", [1, 0, 2])}
        s = MatMul(q, k)  p = Softmax(s)  c = MatMul(p, v)  j = Transpose<perm=[1,0,2]>(c)  y = Reshape(j, joined) }}"""
    weights = {f"{name}w": normal(16, 256, scale=0.1, seed=seed) for seed, name in enumerate("qkv")}
    check(npu, "split_heads", model(graph, **weights, split=[128, 8, 64], joined=[256, 256]))


@pytest.mark.parametrize(
    ("product", "queries", "applies"),
    [
        ("s = MatMul(q, k)  y = Mul(s, factor)", 4, True),
        ("a = Mul(q, factor)  b = Mul(k, factor)  y = MatMul(a, b)", 4, True),
        ("s = MatMul(q, k)  y = Div(s, factor)", 4, False),
        ("b = Mul(k, factor)  y = MatMul(q, b)", 50, False),
    ],
)
def test_scale_queries(npu, product, queries, applies):
    graph = model(
        f"g (float[1,2,{queries},8] q, float[1,2,8,40] k) => (float[] y) {{ {product} }}", factor=np.float32(0.35)
    )
    assert check(npu, "scale_queries", graph, applies=applies, atol=0.01).op_types.count("ElementWiseMultiply") <= 1


@pytest.mark.parametrize("form", [decoders.stock, genai])
@pytest.mark.parametrize(
    ("tokens", "rewrite"), [(1, "stack_queries"), (8, "stack_queries"), (12, "split_heads"), (32, "split_heads")]
)
def test_a_decoder_repeats_no_keys(npu, form, tokens, rewrite):
    result = check(npu, rewrite, *decoder_step(form, tokens, held=70), atol=0.02)
    assert len({"stack_queries", "split_heads"} & rewrites_of(result)) == 1
    tiles = [op["text"] for op in result.report["partitions"][0]["ops"] if op["type"] == "Tile"]
    assert all(f",{70 + tokens}]" in text for text in tiles), "only a mask may be repeated"


@pytest.mark.parametrize("queries", [2, 40])
def test_onnx_attention_gets_the_same_forms(npu, queries):
    graph = f"""g (float[1,{queries},16] x, float[1,2,60,32] k, float[1,2,60,32] v) => (float[] y) {{
        f = MatMul(x, w)  s = Reshape(f, split)  q = Transpose<perm=[0,2,1,3]>(s)  c = Attention<is_causal=1>(q, k, v)
        j = Transpose<perm=[0,2,1,3]>(c)  y = Reshape(j, joined) }}"""
    constants = {"w": normal(16, 128, scale=0.2), "split": [1, queries, 4, 32], "joined": [1, queries, 128]}
    result = check(npu, "stack_queries" if queries == 2 else "split_heads", model(graph, 23, **constants))
    assert result.op_types.count("Softmax") == (1 if queries == 2 else 4)


def test_stack_queries_holds_back_where_heads_have_keys_of_their_own(npu):
    sizes = dataclasses.replace(SIZES, kv_heads=SIZES.heads)
    check(npu, "stack_queries", *decoder_step(decoders.stock, 1, 30, sizes), applies=False, atol=0.02)


@pytest.mark.parametrize("form", [decoders.stock, genai])
@pytest.mark.parametrize(("held", "applies"), [(70, True), (20, False)])
def test_return_new_rows_leaves_the_old_ones_all_their_digits(npu, form, held, applies):
    graph, feed = decoder_step(form, 3, held)
    result = check(npu, "return_new_rows", graph, feed, applies=applies, atol=0.02)
    assert np.array_equal(result.outputs["present.0.key"][:, :, :held], feed["past_key_values.0.key"]) == applies


@pytest.mark.parametrize(("shapes", "axis"), [([(2, 64, 40), (2, 64, 3)], 2), ([(600, 8), (1, 8)], 0)])
def test_return_new_rows_along_any_axis(npu, shapes, axis):
    graph = f"""g (float{list(shapes[0])} past, float{list(shapes[1])} x) => (float[] all, float[] y) {{
        fresh = Relu(x)  all = Concat<axis={axis}>(past, fresh)  y = Neg(all) }}"""
    check(npu, "return_new_rows", model(graph))


def test_return_new_rows_holds_back_where_the_npu_would_not_read_the_past(npu):
    check(npu, "return_new_rows", *one_node("Concat", [normal(600, 8), normal(2, 8)], axis=0), applies=False)


def test_new_rows_go_into_a_cache_that_is_its_own_past(npu):
    graph = decoders.genai(SIZES, 2, 96, 96)
    feed = decoders.feeds(graph, SIZES, 2, 70, capacity=96)
    expected = on_cpu(graph).run(None, feed)
    session = npu.session(graph, fallback=False)
    binding, caches = session.io_binding(), []
    for name, array in feed.items():
        value = ort.OrtValue.ortvalue_from_numpy(array.copy())
        binding.bind_ortvalue_input(name, value)
        if name.startswith("past"):
            binding.bind_ortvalue_output(name.replace("past_key_values", "present"), value)
            caches.append(value)
    binding.bind_output("hidden_states")
    session.run_with_iobinding(binding)
    assert "return_new_rows" in npu.report["partitions"][0]["rewrites"]
    assert min(sqnr(cache.numpy(), present) for cache, present in zip(caches, expected[1:], strict=True)) > 55


@pytest.mark.parametrize(
    ("angles", "applies"),
    [
        ("u = Unsqueeze(f, last)  a = Mul(u, frequencies)", True),
        (
            "u = Unsqueeze(f, middle)  m = MatMul(columns, u)  a = Transpose<perm=[0,2,1]>(m)",
            True,
        ),
        ("h = Abs(f)  u = Unsqueeze(h, last)  a = Mul(u, frequencies)", False),
    ],
)
def test_look_up_sines(npu, angles, applies):
    graph = f"""g (int64[2,5] positions) => (float[] sines, float[] cosines) {{
        f = Cast<to=1>(positions)  {angles}  both = Concat<axis=-1>(a, a)  sines = Sin(both)  cosines = Cos(both) }}"""
    # Powers of two, whose products float32 holds exactly.
    frequencies = np.float32(2.0 ** -np.arange(8))
    graph = model(
        graph, last=[-1], middle=[1], frequencies=frequencies, columns=np.tile(frequencies[:, None], (2, 1, 1))
    )
    positions = [[0, 1, 255, 256, 1000], [-3, -300, 70_000, 2**24, -(2**30)] if applies else [2, 3, 4, 5, 6]]
    result = check(npu, "look_up_sines", graph, {"positions": positions}, applies=applies)
    assert ("ElementWiseSin" in result.op_types) != applies


@pytest.mark.parametrize(
    ("form", "tokens", "most"), [(decoders.stock, 1, 650_000), (genai, 1, 650_000), (decoders.stock, 128, 1_900_000)]
)
def test_a_real_decoder_layer_stays_near_its_floor(npu, form, tokens, most):
    npu.session(form(decoders.Sizes(), tokens, 1024 - tokens), fallback=False, soc_model=77)
    assert npu.report["partitions"][0]["estimate"]["cycles"] < most


def test_a_mask_beside_a_sink_hides_keys_on_v81(npu):
    inputs = [
        normal(1, 6, 16, scale=3),
        normal(1, 6, 16, seed=1),
        normal(1, 6, 16, seed=2),
        None,
        None,
        np.int32([5]),
        np.int32(6),
    ]
    node = {"domain": "com.microsoft", "outputs": 3, "constants": [6], "num_heads": 2, "kv_num_heads": 2}
    check_node(npu, "GroupQueryAttention", inputs, smooth_softmax=1, atol=0.01, options={"soc_model": 87}, **node)
