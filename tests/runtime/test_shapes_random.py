"""Random graphs with symbolic dimensions and arithmetic on them, at several shapes."""

from graphs import model, normal
from hypothesis import given
from hypothesis import strategies as st
from sessions import assert_like_cpu

from hexglass.running.report import nodes_on

# Each takes a float tensor `x` of rank 3 with 4 channels last to another, `y`. `@` makes a name its own.
STEPS = [
    "y = Tanh(x)",
    "y = MatMul(x, w)",
    "y = Softmax<axis=1>(x)",
    "y = Transpose<perm=[1,0,2]>(x)",
    "y = Concat<axis=1>(x, x)",
    "@m = ReduceMean(x, one)  y = Sub(x, @m)",
    "@s = Shape(x)  @c = ConstantOfShape<value=float[1]{0.5}>(@s)  y = Mul(x, @c)",
    "@n = Shape<start=1,end=2>(x)  @f = Cast<to=1>(@n)  @r = Sqrt(@f)  y = Div(x, @r)",
    "@n = Shape<start=1,end=2>(x)  @m = Add(@n, one)  @h = Div(@m, two)  y = Slice(x, zero, @h, one)",
    "@s = Shape(x)  @b = Gather(@s, zero)  @n = Gather(@s, one)  @p = Mul(@b, @n)"
    "  @t = Concat<axis=0>(one, @p, four)  y = Reshape(x, @t)",
    "@n = Shape<end=1>(x)  @e = Squeeze(@n)  @r = Range(start, @e, step)  @f = Cast<to=1>(@r)"
    "  @u = Unsqueeze(@f, inner)  y = Add(x, @u)",
    "@s = Shape(x)  @m = ReduceMax(x, zero)  @e = Expand(@m, @s)  y = Sub(@e, x)",
    "@n = Shape<start=1,end=2>(x)  @k = Mod(@n, two)  @p = Concat<axis=0>(zero, @k, zero, zero, zero, zero)"
    "  y = Pad(x, @p)",
    "@t = Transpose<perm=[0,2,1]>(x)  @a = MatMul(x, @t)  @l = Trilu<upper=0>(@a)  @p = Softmax(@l)  y = MatMul(@p, x)",
]
CONSTANTS = {"zero": [0], "one": [1], "two": [2], "four": [4], "inner": [1, 2], "start": 0, "step": 1}
sizes = st.integers(1, 5)


def chain(steps):
    lines = [
        step.replace("@", f"s{i}").replace("(x", f"(v{i}").replace(" x)", f" v{i})").replace("y =", f"v{i + 1} =")
        for i, step in enumerate([*steps, "y = Neg(x)"])
    ]
    head = f"g (float[batch,length,4] v0) => (float[?,?,4] v{len(lines)}, float[?,?,4] v1)"
    return model(f"{head} {{ {' '.join(lines)} }}", w=normal(4, 4, scale=0.4), **CONSTANTS)


@given(
    st.lists(st.sampled_from(STEPS), min_size=1, max_size=5), st.lists(st.tuples(sizes, sizes), min_size=2, max_size=3)
)
def test_they_run_wholly_on_the_npu_and_agree_with_the_cpu(npu, steps, shapes):
    graph = chain(steps)
    session = npu.session(graph, fallback=False)
    for shape in shapes:
        feed = {"v0": normal(*shape, 4, scale=0.5)}
        assert_like_cpu(session.run(None, feed), graph, feed, atol=0.03)
    [region] = npu.report["regions"]
    assert 1 <= region["compiles"] <= len(set(shapes))
    assert all(nodes_on(shape, "npu") and not nodes_on(shape, "cpu") for shape in region["shapes"])
