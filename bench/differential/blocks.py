"""Whole blocks of real networks, made of the single layers."""

import math

import numpy as np

from bench.differential import sizes
from bench.differential.building import Builder, need
from bench.differential.layers import norms, windows
from bench.differential.layers.arithmetic import activation, dense
from bench.differential.layers.movement import pad
from bench.differential.layers.windows import same_size, spatial_rank
from bench.differential.values import Value


def _image_norm(net: Builder, x: Value) -> Value:
    norm = net.pick(None, None, norms.batch_norm, norms.image_norm)
    return norm(net, x) if norm else x


def _token_norm(net: Builder, x: Value) -> Value:
    return net.pick(norms.layer_norm, norms.spelled_layer_norm, norms.rms_norm)(net, x)  # type: ignore[no-any-return]


def residual(net: Builder, x: Value) -> Value:
    rank, channels, stride = spatial_rank(x), x.shape[1], net.pick(1, 1, 2)
    inner, strides = net.pick(channels, max(1, channels // 4)), [stride] * rank
    y = windows.convolve(net, x, inner, kernel_shape=[3] * rank, pads=[1] * 2 * rank, strides=strides)
    y = _image_norm(net, same_size(net, activation(net, _image_norm(net, y)), channels, net.pick(1, 3)))
    shortcut = x if stride == 1 else windows.convolve(net, x, channels, kernel_shape=[1] * rank, strides=strides)
    return net.node("Relu", net.either_way("Add", y, shortcut))


def squeeze_excite(net: Builder, x: Value) -> Value:
    rank, channels = spatial_rank(x), x.shape[1]
    pooled = net.node("GlobalAveragePool", x) if net.chance(0.5) else net.reduce("ReduceMean", x, range(2, 2 + rank))
    if net.chance(0.7):
        gate = same_size(net, activation(net, same_size(net, pooled, max(1, channels // 4), 1)), channels, 1)
    else:
        hidden = net.node("Relu", dense(net, net.node("Flatten", pooled), max(1, channels // 4)))
        gate = net.node("Reshape", dense(net, hidden, channels), list(pooled.shape))
    return net.either_way("Mul", x, net.node(net.pick("Sigmoid", "HardSigmoid"), gate))


def inverted_residual(net: Builder, x: Value) -> Value:
    spatial_rank(x)
    inner = x.shape[1] * net.pick(1, 2, 3, 4)
    y = activation(net, same_size(net, x, inner, 1))
    y = activation(net, same_size(net, y, inner, net.pick(3, 3, 5, 7), inner, net.pick(1, 1, 2)))
    return net.node("Add", x, same_size(net, squeeze_excite(net, y) if net.chance(0.4) else y, x.shape[1], 1))


def convnext(net: Builder, x: Value) -> Value:
    rank, channels = spatial_rank(x), x.shape[1]
    y = net.node("Transpose", same_size(net, x, channels, 7, channels), perm=[0, *range(2, 2 + rank), 1])
    y = dense(net, activation(net, dense(net, _token_norm(net, y), 2 * channels)), channels)
    y = net.node("Mul", y, net.draw([channels], scale=0.5))
    return net.node("Add", x, net.node("Transpose", y, perm=[0, rank + 1, *range(1, rank + 1)]))


def pyramid(net: Builder, x: Value) -> Value:
    """Branches of several reaches, joined: Inception, ASPP and YOLO's SPPF."""
    rank, width = spatial_rank(x), net.between(1, 32)
    branches = [x]
    for _ in range(net.pick(2, 3)):
        if net.chance(0.5):
            branches.append(same_size(net, x, width, 3, dilation=net.pick(1, 2, 6, 12, 18)))
        else:
            size, op_type = net.pick(3, 5, 9), net.pick("MaxPool", "AveragePool")
            branches.append(net.node(op_type, branches[-1], kernel_shape=[size] * rank, pads=[size // 2] * 2 * rank))
    return same_size(net, net.node("Concat", *branches, axis=1), width, 1)


def down_and_up(net: Builder, x: Value) -> Value:
    """One level of a U-Net."""
    rank = spatial_rank(x)
    y = net.node(net.pick("MaxPool", "AveragePool"), x, kernel_shape=[2] * rank, strides=[2] * rank)
    y = activation(net, same_size(net, y, x.shape[1], 3))
    y = net.node("Resize", y, None, None, list(x.shape), mode=net.pick("nearest", "linear"))
    joined = net.node("Add", x, y) if net.chance(0.5) else net.node("Concat", x, y, axis=1)
    return same_size(net, joined, net.between(1, 32), net.pick(1, 3))


def padded_convolution(net: Builder, x: Value) -> Value:
    rank = spatial_rank(x)
    y = windows.convolve(net, pad(net, x), net.between(1, 32), kernel_shape=[net.pick(3, 5, 7)] * rank)
    return activation(net, _image_norm(net, y))


def detection_head(net: Builder, x: Value) -> Value:
    spatial_rank(x)
    anchors, fields = net.pick(1, 3, 4), net.pick(4, 6, 16, 21)
    y = net.node("Reshape", same_size(net, x, anchors * fields, net.pick(1, 3)), [x.shape[0], anchors, fields, -1])
    y = net.node("Transpose", y, perm=net.pick([0, 1, 3, 2], [0, 3, 1, 2], [0, 2, 1, 3]))
    return net.node("Sigmoid", y) if net.chance(0.5) else net.node("Softmax", y, axis=net.pick(1, -1))


def vocoder(net: Builder, x: Value) -> Value:
    """HiFi-GAN's upsampling and dilated residual units."""
    need(x.rank == 3)
    if net.chance(0.5):
        x = windows.transposed_convolution(net, net.node("LeakyRelu", x, alpha=0.1))
    size = net.pick(3, 5, 7, 11)
    for dilation in net.pick((1, 3), (3, 5), (5,), (2, 6), (3, 12), (9,)):
        y = same_size(net, net.node("LeakyRelu", x, alpha=0.1), x.shape[1], size, dilation=dilation)
        x = net.node("Add", x, y)
    return net.node("Tanh", same_size(net, x, 1, 7)) if net.chance(0.4) else x


def gated_convolution(net: Builder, x: Value) -> Value:
    """WaveNet's."""
    need(x.rank == 3)
    channels = x.shape[1]
    y = same_size(net, x, 2 * channels, net.pick(3, 5), dilation=2 ** net.between(0, 6))
    a, b = net.node_with_outputs(2, "Split", y, [channels] * 2, axis=1)
    return net.node("Add", x, same_size(net, net.node("Mul", net.node("Tanh", a), net.node("Sigmoid", b)), channels, 1))


def patches(net: Builder, x: Value) -> Value:
    """The stem of a vision transformer."""
    rank, size, width = spatial_rank(x), net.pick(2, 4, 7, 8, 14, 16), sizes.width(net)
    y = windows.convolve(net, x, width, kernel_shape=[size] * rank, strides=[size] * rank)
    y = net.node("Transpose", net.node("Reshape", y, [x.shape[0], width, -1]), perm=[0, 2, 1])
    if net.chance(0.5):
        y = net.node("Concat", net.draw((x.shape[0], 1, width)), y, axis=1)
    return _token_norm(net, net.node("Add", y, net.draw(y.shape[1:], scale=0.3)))


def feed_forward(net: Builder, x: Value) -> Value:
    y = _token_norm(net, x) if net.chance(0.6) else x
    inner = x.shape[-1] * net.pick(1, 2, 4)
    hidden = activation(net, dense(net, y, inner))
    if net.chance(0.4):
        hidden = net.node("Mul", hidden, dense(net, y, inner))
    total = net.either_way("Add", x, dense(net, hidden, x.shape[-1]))
    return _token_norm(net, total) if y is x else total


def _rotated(net: Builder, x: Value) -> Value:
    steps, width = x.shape[-2:]
    angles = np.tile(np.outer(np.arange(steps), 1e4 ** -np.linspace(0, 1, width // 2)), 2)
    front, back = (net.node("Slice", x, [begin], [begin + width // 2], [-1]) for begin in (0, width // 2))
    turned = net.node("Concat", net.node("Neg", back), front, axis=-1)
    return net.node("Add", net.node("Mul", x, np.cos(angles)), net.node("Mul", turned, np.sin(angles)))


def _attend(net: Builder, queries: Value, keys: Value, values: Value) -> Value:
    (count, heads, steps, width), length = queries.shape, keys.shape[2]
    need(count * heads * steps * length <= net.most_elements)
    if net.opset >= 23 and net.chance(0.5):
        return net.node("Attention", queries, keys, values, is_causal=int(steps == length and net.chance(0.5)))
    is_early = net.chance(0.4)
    queries = net.node("Mul", queries, width**-0.5) if is_early else queries
    scores = net.node("MatMul", queries, net.node("Transpose", keys, perm=[0, 1, 3, 2]))
    scores = scores if is_early else net.node("Div", scores, math.sqrt(width))
    hidden = np.triu(np.ones((steps, length), bool), 1 + max(0, length - steps))
    padding = np.arange(length) >= net.random.integers(1, length + 1, (count, 1, 1, 1))
    match net.pick("none", "none", "causal", "padding", "where", "bias"):
        case "causal":
            scores = net.node("Add", scores, hidden * net.pick(-100.0, -10000.0))
        case "padding":
            scores = net.node("Add", scores, net.input(padding * np.float32(net.pick(-100, -10000))))
        case "where":
            scores = net.node("Where", hidden, -100.0, scores)
        case "bias":
            scores = net.node("Add", scores, net.draw((heads, steps, length)))
    return net.node("MatMul", net.node("Softmax", scores, axis=-1), values)


def attention(net: Builder, x: Value) -> Value:
    need(x.rank == 3)
    count, steps, width = x.shape
    heads = sizes.divisor(net, width, 16)
    need(width // heads >= 4)

    def in_heads(y: Value) -> Value:
        return net.node("Transpose", net.node("Reshape", y, [count, -1, heads, width // heads]), perm=[0, 2, 1, 3])

    if net.chance(0.4):
        parts = net.node_with_outputs(3, "Split", dense(net, x, 3 * width), [width] * 3, axis=-1)
    else:
        memory = net.input(net.draw((count, sizes.side(net), width))) if net.chance(0.25) else x
        parts = [dense(net, source, width) for source in (x, memory, memory)]
    queries, keys, values = map(in_heads, parts)
    if width // heads % 2 == 0 and net.chance(0.25):
        queries, keys = _rotated(net, queries), _rotated(net, keys)
    if net.chance(0.2):
        past = (count, heads, sizes.side(net), width // heads)
        keys, values = (net.node("Concat", net.input(net.draw(past)), new, axis=2) for new in (keys, values))
    y = net.node("Transpose", _attend(net, queries, keys, values), perm=[0, 2, 1, 3])
    return dense(net, net.node("Reshape", y, [count, steps, width]), width)


def transformer(net: Builder, x: Value) -> Value:
    return feed_forward(net, net.node("Add", x, attention(net, _token_norm(net, x))))


def grouped_query_attention(net: Builder, x: Value) -> Value:
    """ONNX Runtime's fused operator, on a first prompt."""
    need(x.rank == 3 and x.shape[2] % 16 == 0)
    count, steps, width = x.shape
    size = 16 * sizes.divisor(net, width // 16, 8)
    shared = sizes.divisor(net, width // size)
    operands: list[object] = [x, dense(net, x, shared * size), dense(net, x, shared * size), None, None]
    operands += [net.input(np.full(count, steps - 1, np.int32)), np.int32(steps)]
    attributes = {"num_heads": width // size, "kv_num_heads": shared, "domain": "com.microsoft"}
    if net.chance(0.6):
        angles = np.outer(np.arange(steps + 8), 1e4 ** -np.linspace(0, 1, size // 2))
        operands += [np.cos(angles), np.sin(angles)]
        operands += [net.input(np.tile(np.arange(steps) + net.pick(0, 5), (count, 1)))] if net.chance(0.4) else []
        attributes |= {"do_rotary": 1, "rotary_interleaved": net.pick(0, 1)}
    return net.node_with_outputs(3, "GroupQueryAttention", *operands, **attributes)[net.chance(0.3)]
