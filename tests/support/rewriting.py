"""For the tests of the rewrites for speed."""

import numpy as np
from graphs import model, normal


def rewrites_of(result):
    return {name for partition in result.report["partitions"] for name in partition["rewrites"]}


def check(npu, name, graph, feed=None, *, applies=True, atol=0.005, **options):
    result = npu.assert_matches_cpu(graph, feed, atol=atol, options=options)
    assert (name in rewrites_of(result)) == applies
    return result


def attention(tokens, heads, size, *, batch=1, mask="1,1,1", scale=0.25, bias="Add({0}f, b)"):
    project = "{0}f = MatMul(x, {0}w) {0}b = " + bias + "{0}s = Reshape({0}b, split)  {0} = Transpose<perm={1}>({0}s)"
    width = heads * size
    return model(
        f"""g (float[{batch},{tokens},16] x, float[{mask},{tokens}] mask) => (float[{batch},{tokens},{width}] y) {{
        {project.format("q", [0, 2, 1, 3])}  {project.format("k", [0, 2, 3, 1])}  {project.format("v", [0, 2, 1, 3])}
        [scores] s = MatMul(q, k)  [scale] t = Mul(s, scale)  m = Add(t, mask)  [softmax] p = Softmax(m)
        c = MatMul(p, v)  j = Transpose<perm=[0,2,1,3]>(c)  y = Reshape(j, joined) }}""",
        **{f"{name}w": normal(16, width, scale=0.2, seed=seed) for seed, name in enumerate("qkv")},
        b=normal(width, scale=0.1),
        scale=np.float32(scale),
        split=[batch, tokens, heads, size],
        joined=[batch, tokens, width],
    )
