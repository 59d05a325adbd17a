"""The scale and zero point that a site gets at each precision."""

import numpy as np

from hexglass.model.signature import Array
from hexglass.tools.quantising.editing import GraphIndex
from hexglass.tools.quantising.judged import Ranges
from hexglass.tools.quantising.sites import Precision, Site

_KNOWN_RANGES = {"HardSigmoid": (0.0, 1.0), "Sigmoid": (0.0, 1.0), "Softmax": (0.0, 1.0), "Tanh": (-1.0, 1.0)}
# A few samples do not show the extremes, and 16 bits can spare one for them.
_HEADROOM = 2
_NARROWEST = 1e-4


def encoding_of(index: GraphIndex, ranges: Ranges, site: Site, precision: Precision) -> tuple[Array, Array]:
    """For unsigned integers."""
    low, high = _range_of(index, ranges, site, precision)
    most = 2**precision - 1
    if site.kind == "operand":
        # HTP takes it in 8 bits beside 16 only if it is symmetric, and in 16 bits always makes it so.
        zero_point = (most + 1) // 2
        scale = max(-low, high, _NARROWEST) / (zero_point - 1)
    else:
        scale = max(high - low, _NARROWEST) / most
        zero_point = round(-low / scale)
    return np.array(scale, np.float32), np.array(zero_point, np.uint8 if precision == Precision.EIGHT else np.uint16)


def _range_of(index: GraphIndex, ranges: Ranges, site: Site, precision: Precision) -> tuple[float, float]:
    if site.name in index.constants:
        values = np.nan_to_num(index.values(site.name))
        return float(values.min(initial=0)), float(values.max(initial=0))
    op_type = index.producers[site.name].op_type if site.name in index.producers else ""
    if op_type in _KNOWN_RANGES:
        return _KNOWN_RANGES[op_type]
    low, high = map(float, np.nan_to_num(np.array(ranges.get(site.name, (0, 0)), np.float32)))
    factor = 1 if precision == Precision.EIGHT else _HEADROOM
    return factor * min(low, 0), factor * max(high, 0)


def rounded_constant(index: GraphIndex, ranges: Ranges, site: Site, precision: Precision) -> Array:
    """As it comes back from that precision."""
    values = index.values(site.name)
    if site.kind == "weights":
        axis = site.channel_axis if precision == Precision.EIGHT else None
        largest = np.abs(values).max(tuple(other for other in range(values.ndim) if other != axis), keepdims=True)
        scale = np.where(largest > 0, largest, 1) / np.float32(2 ** (precision - 1) - 1)
    else:
        scale = encoding_of(index, ranges, site, precision)[0]
    return np.asarray(np.round(values / scale) * scale, np.float32)
