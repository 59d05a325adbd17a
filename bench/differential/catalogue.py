"""The layers and blocks that graphs are made of, each with the shapes that it meets and how often it is drawn."""

from collections.abc import Callable
from typing import NamedTuple

from bench.differential import blocks, sizes
from bench.differential.building import Builder
from bench.differential.layers import arithmetic, integers, movement, norms, windows
from bench.differential.sizes import features, image, picture, sound, tensor, tokens
from bench.differential.values import Value


class Entry(NamedTuple):
    build: Callable[[Builder, Value], Value]
    extents: Callable[[Builder], list[int]]
    weight: float = 1
    steps: int = 1
    """About how many tensors of its input's size it computes."""


def _steps_first(net: Builder) -> list[int]:
    return [net.pick(1, 2, 3, 7, 8, 13, 16, 25, 49), sizes.batch(net), sizes.width(net)]


def _small_picture(net: Builder) -> list[int]:
    return [sizes.batch(net), sizes.width(net), net.between(1, 33), net.between(1, 33)]


_MOVEMENT = (
    Entry(movement.pad, tensor, 2),
    Entry(movement.pad, image, 3),
    Entry(movement.cut, tensor, 2),
    Entry(movement.shift, tensor, 1.5),
    Entry(movement.transpose, tensor, 3),
    Entry(movement.reshape, tensor),
    Entry(movement.shuffle, tensor, 1.5),
    Entry(movement.concatenate, tensor, 2, 2),
    Entry(movement.split, tensor),
    Entry(movement.repeat, tensor, 1, 2),
    Entry(movement.gather, tensor, 2),
    Entry(movement.scatter, tensor, 0.5),
    Entry(movement.mask, tensor),
    Entry(movement.reverse_sequences, features, 0.2),
)

PRODUCTS = (
    Entry(windows.convolution, image, 8),
    Entry(windows.grouped_convolution, image, 3),
    Entry(windows.depthwise_convolution, image, 6),
    Entry(windows.transposed_convolution, image, 4, 3),
    Entry(arithmetic.linear, features, 4),
)

LAYERS = (
    *_MOVEMENT,
    *PRODUCTS,
    Entry(windows.pool, image, 6),
    Entry(windows.global_pool, image, 1.5),
    Entry(windows.resize, image, 5, 3),
    Entry(windows.pixel_shuffle, picture),
    Entry(windows.grid_sample, _small_picture, 0.4),
    Entry(norms.layer_norm, features, 2.5),
    Entry(norms.spelled_layer_norm, features, 3, 2),
    Entry(norms.rms_norm, features, 3, 2),
    Entry(norms.l2_norm, features, 1.5),
    Entry(norms.batch_norm, image),
    Entry(norms.image_norm, image, 2.5),
    Entry(arithmetic.activation, tensor, 6),
    Entry(arithmetic.softmax, features, 3),
    Entry(arithmetic.logarithm, features, 0.5),
    Entry(arithmetic.elementwise, tensor, 4),
    Entry(arithmetic.product, features, 4),
    Entry(arithmetic.reduction, tensor, 5),
    Entry(arithmetic.running_sum, tensor, 0.7),
    Entry(arithmetic.ranking, tensor, 1.5),
    Entry(arithmetic.recurrent, _steps_first, 1.5, 4),
    Entry(arithmetic.embedding, tokens, 0.7),
)

BLOCKS = (
    Entry(blocks.residual, image, 2, 4),
    Entry(blocks.squeeze_excite, image, 1.5),
    Entry(blocks.inverted_residual, image, 2, 8),
    Entry(blocks.convnext, image, 1, 8),
    Entry(blocks.pyramid, image, 1, 4),
    Entry(blocks.down_and_up, image, 1, 3),
    Entry(blocks.padded_convolution, image, 1, 3),
    Entry(blocks.detection_head, image, 0.7, 3),
    Entry(blocks.vocoder, sound, 2, 6),
    Entry(blocks.gated_convolution, sound, 0.7, 6),
    Entry(blocks.patches, image, 0.7),
    Entry(blocks.feed_forward, tokens, 2, 8),
    Entry(blocks.attention, tokens, 3, 8),
    Entry(blocks.transformer, tokens, 1.5, 14),
    Entry(blocks.grouped_query_attention, tokens, 0.4, 6),
)

ON_INTEGERS = (
    *_MOVEMENT,
    Entry(windows.resize, image, 0.5, 3),
    Entry(arithmetic.running_sum, tensor),
    Entry(arithmetic.ranking, tensor),
    Entry(integers.arithmetic, tensor, 6),
    Entry(integers.comparison, tensor, 3),
    Entry(integers.conversion, tensor, 2),
    Entry(integers.reduction, tensor, 2),
    Entry(integers.dequantisation, tensor),
)

ON_BYTES = (Entry(integers.integer_product, tensor, 1, 4), Entry(integers.linear_operator, tensor, 2))
ON_FLOATS_WITH_INTEGER_WEIGHTS = (Entry(integers.dynamic_product, tensor), Entry(integers.block_product, features))
