"""Attention and rotary embeddings, as ONNX and ONNX Runtime define them."""

import numpy as np
import pytest
from graphs import check_node, integers, normal, one_node, with_shapes
from hypothesis import given
from hypothesis import strategies as st

CONTRIB = {"domain": "com.microsoft", "atol": 0.004}
sizes = st.integers(1, 3)


def some(*choices):
    return st.sampled_from(choices)


def merged(x):
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1)


def angles(*shape):
    return [function(normal(*shape, scale=3)) for function in (np.cos, np.sin)]


@given(batch=sizes, groups=sizes, queries=sizes, keys=sizes, cache=some(None, "past", "padded"), data=st.data())
def test_attention(npu, batch, groups, queries, keys, cache, data):
    inputs = [normal(batch, 2 * groups, queries, 4), normal(batch, 2, keys, 4, seed=1), normal(batch, 2, keys, 6)]
    attributes = {"is_causal": data.draw(some(0, 1)), "softcap": data.draw(some(0.0, 1.5))}
    if data.draw(st.booleans()):
        inputs = [merged(x) for x in inputs]
        attributes |= {"q_num_heads": 2 * groups, "kv_num_heads": 2, "scale": 0.75}
    mask = normal(*data.draw(some((), (batch, 1), (1, 2 * groups))), queries, keys + 2 * (cache == "past"), seed=2)
    inputs.append(data.draw(some(None, mask, mask > 0, np.where(mask > 0, mask, -np.inf))))
    if cache == "past":
        inputs += [normal(batch, 2, 2, 4, seed=3), normal(batch, 2, 2, 6, seed=4)]
        attributes |= {"outputs": 4, "qk_matmul_output_mode": data.draw(some(0, 1, 3))}
    if cache == "padded":
        inputs += [None, None, integers(batch, low=0, high=keys + 1)]
    check_node(npu, "Attention", inputs, opset=24, constants=data.draw(some((), (3, 6))), atol=0.004, **attributes)


@given(before=some(-1, 0, 1, 9), after=some(-1, 0, 2), queries=some(1, 3, 6))
def test_attention_within_a_window(npu, before, after, queries):
    inputs = [normal(1, 2, queries, 4), normal(1, 2, 4, 4, seed=1), normal(1, 2, 4, 4, seed=2)]
    check_node(npu, "Attention", inputs, opset=25, left_window_size=before, right_window_size=after, atol=0.004)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_masks_at_the_ends_of_the_range(npu, dtype):
    lowest = np.finfo(dtype).min
    mask = np.array([[lowest] * 3, [-np.inf] * 3, [0, lowest, 0], [-np.inf, 1, 0]], dtype)
    inputs = [normal(1, 2, length, 4, scale=2, seed=seed, dtype=dtype) for seed, length in enumerate([4, 3, 3])]
    check_node(npu, "Attention", [*inputs, mask], opset=23, atol=0.004)


def test_a_large_bias_on_a_whole_row_leaves_its_scores(npu):
    inputs = [normal(1, 1, 3, 4, seed=seed) for seed in range(3)]
    check_node(npu, "Attention", [*inputs, np.full((3, 3), -1e4, np.float32)], opset=23, atol=0.004)


def test_an_output_of_masked_scores_is_refused(npu):
    model, _ = one_node(
        "Attention", [normal(1, 1, 3, 4)] * 3, opset=23, outputs=4, is_causal=1, qk_matmul_output_mode=2
    )
    assert "minus infinity" in npu.refusal(with_shapes(model, *[(1, 1, 3, 4)] * 3, (1, 1, 3, 3)))


@given(batch=sizes, length=sizes, pairs=some(1, 2, 3, 32), rest=some(0, 2), interleaved=some(0, 1), data=st.data())
def test_rotary_embedding(npu, batch, length, pairs, rest, interleaved, data):
    x = normal(batch, 2, length, 2 * pairs + rest)
    x = data.draw(some(x, merged(x)))
    positions, tables = integers(batch, length, low=0, high=9), angles(9, pairs)
    node = {"interleaved": interleaved, "num_heads": 2, "rotary_embedding_dim": 2 * pairs * (rest > 0), "atol": 0.004}
    inputs = data.draw(some([*tables, positions], [table[positions] for table in tables]))
    check_node(npu, "RotaryEmbedding", [x, *inputs], opset=23, constants=data.draw(some((), (1, 2))), **node)
    inputs = [x, data.draw(some(positions, np.array([4]))), *tables]
    check_node(npu, "RotaryEmbedding", inputs, constants=(2, 3), **(node | CONTRIB))


def padding_masks(batch, queries, keys):
    ends = integers(batch, low=0, high=keys + 1, dtype=np.int32)
    flags = [integers(*shape, keys, low=0, high=2, dtype=np.int32) for shape in [(batch,), (batch, queries)]]
    return [None, ends, *flags]


@given(batch=sizes, length=sizes, past=some(None, 0, 2), unidirectional=some(0, 1), data=st.data())
def test_attention_with_projections(npu, batch, length, past, unidirectional, data):
    keys, widths = length + (past or 0), [8, 8, 4 if past is None else 8]
    ends_and_starts = np.array([keys] * batch + [keys // 2] * batch, np.int32)
    inputs = [
        normal(batch, length, 6),
        normal(6, sum(widths), scale=0.4),
        normal(sum(widths)),
        data.draw(some(*padding_masks(batch, length, keys), ends_and_starts)),
        None if past is None else normal(2, batch, 2, past, 4),
        data.draw(some(None, normal(1, 2, length, keys))) if past is None else None,
    ]
    node = {"num_heads": 2, "unidirectional": unidirectional, "qkv_hidden_sizes": widths}
    check_node(npu, "Attention", inputs, constants=(1, 2), outputs=1 if past is None else 2, **node, **CONTRIB)


@given(batch=sizes, length=sizes, kind=some("self", "cross", "cached", "past"), data=st.data())
def test_multi_head_attention(npu, batch, length, kind, data):
    fresh = length if kind in ("self", "past") else 4
    keys = fresh + 2 * (kind == "past")
    pair = [normal(batch, 2, fresh, 4, seed=seed) for seed in (1, 2)]
    inputs = [
        normal(batch, length, 8),
        *(pair if kind == "cached" else map(merged, pair)),
        data.draw(some(None, normal(24))),
        data.draw(some(*padding_masks(batch, length, keys))),
        data.draw(some(None, normal(batch, 1, length, keys))),
        *(normal(batch, 2, 2, 4, seed=seed) for seed in (3, 4) if kind == "past"),
    ]
    node = {"num_heads": 2, "outputs": 3 if kind == "past" else 1}
    node["unidirectional"] = data.draw(some(0, 1)) if fresh == length else 0
    check_node(npu, "MultiHeadAttention", inputs, constants=(3,), **node, **CONTRIB)


def group_query_attention(count, past, totals, *, packed=False, extras=(), **attributes):
    """One step with `count` new tokens, after which the sequences have the lengths `totals`."""
    batch, total = len(totals), max(*totals, count)
    operands = [normal(batch, count, 16 * heads, seed=seed) for seed, heads in enumerate([4, 2, 2])]
    inputs = [
        *([np.concatenate(operands, 2), None, None] if packed else operands),
        *(None if past is None else normal(batch, 2, past, 16, seed=seed) for seed in (3, 4)),
        np.array(totals, np.int32) - 1,
        np.array(total, np.int32),
        *(angles(12, 8) if attributes.get("do_rotary") else [None, None]),
        *extras,
    ]
    node = {"domain": "com.microsoft", "num_heads": 4, "kv_num_heads": 2, "constants": (7, 8), "outputs": 3}
    model, feed = one_node("GroupQueryAttention", inputs, **node, **attributes)
    present = (batch, 2, max(past or 0, total), 16)
    return with_shapes(model, (batch, count, 64), present, present), feed


@pytest.mark.parametrize(
    "step",
    [
        (3, None, [3]),
        (3, 0, [3, 3]),
        (4, 8, [4, 2]),
        (1, 8, [6, 3]),
        (1, 8, [8]),
        (1, 4, [5]),
        (3, 8, [7]),
        (2, 3, [5]),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "attributes",
    [
        {"do_rotary": 1, "packed": True},
        {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 2, "softcap": 2.0},
    ],
    ids=["plain", "local"],
)
def test_group_query_attention(npu, step, attributes):
    npu.assert_matches_cpu(*group_query_attention(*step, **attributes), atol=0.004)


@pytest.mark.parametrize(
    "settings",
    [
        {"smooth_softmax": 1, "scale": 0.1},
        {"causal": 0},
        {"extras": [None, normal(1, 4, 2, 5), normal(4)]},
        {"extras": [np.array([[7, 2]])], "do_rotary": 1},
    ],
    ids=["smooth", "bidirectional", "bias_and_sink", "positions"],
)
def test_variants_of_group_query_attention(npu, settings):
    npu.assert_matches_cpu(*group_query_attention(2, 8, [5], **settings), atol=0.004)


@pytest.mark.parametrize("step", [(4, 8, [4]), (3, None, [3, 2]), (1, 8, [1, 1]), (1, 8, [4, 2]), (3, 8, [6])], ids=str)
def test_only_a_first_prompt_counts_on_from_its_first_position(npu, step):
    positions = integers(len(step[2]), step[0], low=0, high=8, seed=1)
    npu.assert_matches_cpu(*group_query_attention(*step, extras=[positions], do_rotary=1), atol=0.004)


def test_a_declared_cache_length_serves_an_open_batch(npu):
    model, feed = group_query_attention(1, 8, [6, 3])
    for value in [*model.graph.input, *model.graph.output]:
        for batch in value.type.tensor_type.shape.dim[:1]:
            batch.dim_param = "batch"
    npu.assert_matches_cpu(model, feed, atol=0.004)


def test_a_sequence_that_outgrows_its_cache_fails_the_run(npu):
    model, feed = group_query_attention(1, 4, [4])
    with pytest.raises(Exception, match="contradicts a shape"):
        npu.session(model).run(None, feed | {"in5": np.array([4], np.int32), "in6": np.array(5, np.int32)})


@pytest.mark.parametrize("shape", [(2, 2, 1, 64), (3, 4, 2, 128), (8, 1, 1, 32)])
def test_rotary_embedding_of_a_batch_at_positions_that_are_fed(npu, shape):
    inputs = [normal(*shape), *angles(9, shape[3] // 2), integers(shape[0], shape[2], low=0, high=9)]
    check_node(npu, "RotaryEmbedding", inputs, opset=23, constants=(1, 2), atol=0.004)
