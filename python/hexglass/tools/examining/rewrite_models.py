"""A model for each rewrite for speed, at a size that real networks have."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from hexglass.model.signature import Array
from hexglass.tools.examining.graphs import around, integers, model, normal

_IMAGE = "float[1,64,28,28] x"
_ROWS = "float[1,128,384] x"


def _of(inputs: str, body: str, **constants: Any) -> onnx.ModelProto:
    return model(f"g ({inputs}) => (float[] y) {{ {body} }}", 21, **constants)


def _weights(*shape: int, seed: int = 0) -> Array:
    depth = shape[0] if len(shape) == 2 else int(np.prod(shape[1:]))
    return normal(*shape, scale=depth**-0.5, seed=seed)


def _attention(tokens: int, heads: int, size: int, batch: int = 1) -> onnx.ModelProto:
    project = "{0}f = MatMul(x, {0}w)  {0}s = Reshape({0}f, split)  {0} = Transpose<perm={1}>({0}s)"
    width = heads * size
    return _of(
        f"float[{batch},{tokens},{width}] x, float[{batch},1,1,{tokens}] mask",
        f"""{project.format("q", [0, 2, 1, 3])}  {project.format("k", [0, 2, 3, 1])}
        {project.format("v", [0, 2, 1, 3])}  s = MatMul(q, k)  t = Mul(s, scale)  m = Add(t, mask)
        p = Softmax(m)  c = MatMul(p, v)
        j = Transpose<perm=[0,2,1,3]>(c)  y = Reshape(j, joined)""",
        **{f"{name}w": _weights(width, width, seed=seed) for seed, name in enumerate("qkv")},
        scale=np.float32(size**-0.5),
        split=[batch, tokens, heads, size],
        joined=[batch, tokens, width],
    )


def _decoding() -> onnx.ModelProto:
    repeat = "{0}u = Unsqueeze({0}, two)  {0}e = Expand({0}u, grouped)  {0}r = Reshape({0}e, all)"
    return _of(
        "float[1,9,1,64] q, float[1,3,1024,64] k, float[1,3,1024,64] v",
        f"""{repeat.format("k")}  {repeat.format("v")}  kt = Transpose<perm=[0,1,3,2]>(kr)
        s = MatMul(q, kt)  t = Mul(s, scale)  p = Softmax(t)  y = MatMul(p, vr)""",
        two=[2],
        grouped=[1, 3, 3, 1024, 64],
        all=[1, 9, 1024, 64],
        scale=np.float32(0.125),
    )


def _quantised_norm() -> onnx.ModelProto:
    rounded = "{0}f = {2}  {0}q = QuantizeLinear({0}f, {1}, zero)  {0} = DequantizeLinear({0}q, {1}, zero)"
    steps = [
        ("a", "fine", "Identity(x)"),
        ("m", "fine", "ReduceMean(a, last)"),
        ("d", "fine", "Sub(a, m)"),
        ("s", "coarse", "Mul(d, d)"),
        ("v", "fine", "ReduceMean(s, last)"),
        ("e", "fine", "Add(v, epsilon)"),
        ("r", "root", "Sqrt(e)"),
        ("n", "fine", "Div(d, r)"),
        ("g", "fine", "Mul(n, gain)"),
        ("y", "fine", "Add(g, gain)"),
    ]
    body = "epsilon = DequantizeLinear(one, tiny)  gain = DequantizeLinear(gains, fine)  " + "  ".join(
        rounded.format(*step) for step in steps
    )
    scales = {
        "fine": np.float32(2e-4),
        "coarse": np.float32(2e-4**2 * 32767),
        "root": np.float32((2e-4 / 32767) ** 0.5),
        "tiny": np.float32(1e-5),
    }
    return _of(
        _ROWS,
        body,
        last=[-1],
        zero=np.uint16(32768),
        one=np.uint16(1),
        gains=around(4000, 500, 384, dtype=np.uint16),
        **scales,
    )


def _convolution(x: str, attributes: str, *kernel: int) -> onnx.ModelProto:
    return _of(f"float[{x}] x", f"y = Conv<{attributes}>(x, w)", w=_weights(*kernel))


def _perceptron(tokens: int) -> onnx.ModelProto:
    body = "n = LayerNormalization(x, gain)  h = MatMul(n, up)  a = Gelu(h)  o = MatMul(a, down)  y = Add(o, x)"
    return _of(
        f"float[1,{tokens},384] x",
        body,
        gain=1 + normal(384, scale=0.1),
        up=_weights(384, 1536),
        down=_weights(1536, 384),
    )


MODELS: dict[str, Callable[[], onnx.ModelProto]] = {
    "return_new_rows": lambda: model(
        """g (float[1,3,1023,64] past, float[1,3,1,64] x) => (float[] y, float[] present) {
            n = Abs(x)  present = Concat<axis=2>(past, n)  t = Transpose<perm=[0,1,3,2]>(present)  y = MatMul(x, t) }"""
    ),
    "look_up_sines": lambda: _of(
        "int64[1,128,1] positions",
        "f = Cast<to=1>(positions)  a = Mul(f, frequencies)  y = Sin(a)",
        frequencies=np.logspace(0, -4, 32, dtype=np.float32),
    ),
    "dequantize_rows": lambda: _of(
        "int64[1,128] ids",
        "rows = Gather(table, ids)  y = DequantizeLinear(rows, scale, zero)",
        table=around(128, 100, 4096, 384),
        scale=np.float32(0.01),
        zero=np.uint8(128),
    ),
    "split_tables": lambda: _of("int64[1,128] ids", "y = Gather(table, ids)", table=normal(16384, 384)),
    "widen_weights": lambda: _of(
        _ROWS,
        "w = DequantizeLinear(stored, scale)  y = MatMul(x, w)",
        stored=integers(384, 1536, dtype=np.int8),
        scale=np.float32(0.002),
    ),
    "broadcast_for_tile": lambda: _of(
        "float[64,64,1] column, float[64,64,64] x",
        "a = Abs(column)  t = Tile(a, times)  y = Mul(x, t)",
        times=[1, 1, 64],
    ),
    "cancel_transposes": lambda: _of(
        _IMAGE,
        """c = Conv(x, w)  f = Reshape(c, flat)  t = Transpose<perm=[0,2,1]>(f)  a = Gelu(t)
        b = Transpose<perm=[0,2,1]>(a)  r = Reshape(b, image)  y = Conv(r, w)""",
        w=_weights(64, 64, 1, 1),
        flat=[1, 64, 784],
        image=[1, 64, 28, 28],
    ),
    "fold_biases": lambda: _of(
        _IMAGE,
        "c = Conv(x, w)  t = Transpose<perm=[0,2,3,1]>(c)  y = Add(t, b)",
        w=_weights(64, 64, 1, 1),
        b=normal(64),
    ),
    "fold_gains": lambda: _of(
        _ROWS, "p = MatMul(x, w)  y = Mul(p, gain)", w=_weights(384, 384), gain=1 + normal(384, scale=0.1)
    ),
    "scale_queries": lambda: _attention(256, 6, 64),
    "stack_queries": _decoding,
    "split_heads": lambda: _attention(197, 6, 64),
    "spread_masks": lambda: _attention(128, 6, 32, batch=2),
    "fold_scales": lambda: _of(_IMAGE, "c = Conv(x, w)  y = HardSigmoid(c)", w=_weights(64, 64, 1, 1)),
    "merge_affine": lambda: _of(
        _ROWS,
        "a = Mul(x, g)  b = Add(a, s)  c = Mul(b, g)  y = Add(c, s)",
        g=1 + normal(384, scale=0.1),
        s=normal(384, seed=1),
    ),
    "fuse_quantized_norms": _quantised_norm,
    "crop_kernels": lambda: _convolution("1,128,8,8", "dilations=[12,12], pads=[12,12,12,12]", 128, 128, 3, 3),
    "split_dilated": lambda: _convolution("1,384,16,16", "dilations=[6,6], pads=[6,6,6,6]", 64, 384, 3, 3),
    "fold_upsampling": lambda: _of(
        _IMAGE,
        """u = Resize<mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , twice)
        y = Conv<pads=[1,1,1,1]>(u, w)""",
        twice=np.array([1, 1, 2, 2], np.float32),
        w=_weights(64, 64, 3, 3),
    ),
    "dense_groups": lambda: _convolution("1,64,28,28", "group=8, pads=[1,1,1,1]", 64, 8, 3, 3),
    "fold_shuffles": lambda: _of(
        _IMAGE,
        """c = Conv(x, w)  g = Reshape(c, groups)  t = Transpose<perm=[0,2,1,3,4]>(g)
        s = Reshape(t, image)  y = Conv(s, w)""",
        w=_weights(64, 64, 1, 1),
        groups=[1, 4, 16, 28, 28],
        image=[1, 64, 28, 28],
    ),
    "order_pools": lambda: _of(
        _IMAGE, "c = Conv(x, w)  y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(c)", w=_weights(128, 64, 1, 1)
    ),
    "pool_for_mean": lambda: _of(
        "float[1,512,7,7] x", "c = Conv(x, w)  y = GlobalAveragePool(c)", w=_weights(512, 512, 1, 1)
    ),
    "space_to_depth": lambda: _convolution("1,3,224,224", "strides=[2,2], pads=[3,3,3,3]", 64, 3, 7, 7),
    "batch_as_rows": lambda: _convolution("16,128,16", "pads=[1,1]", 128, 128, 3),
    "fold_rows": lambda: _of(
        "float[1,64,2048] x",
        "a = Conv<pads=[3,3]>(x, w)  b = Relu(a)  c = Conv<pads=[3,3]>(b, w)  d = Relu(c)  y = Conv<pads=[3,3]>(d, w)",
        w=_weights(64, 64, 7),
    ),
    "fold_tokens": lambda: _perceptron(24),
    "half_weights": lambda: _perceptron(128),
    "higher_effort": lambda: _perceptron(128),
}
