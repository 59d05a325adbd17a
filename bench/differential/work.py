"""A rough price of a node in seconds of compiler and simulator, which keeps graphs cheap without timing anything."""

import math
from typing import Any

from hexglass.model.signature import Array

_PER_ELEMENT, _PER_PRODUCT, _PER_TIME_STEP = 4e-7, 2e-9, 0.012
# HTP multiplies channels in blocks of this many.
_BLOCK = 32


def _padded(channels: int) -> int:
    return -(-channels // _BLOCK) * _BLOCK


def _products(op_type: str, operands: list[Array], result: Array, attributes: dict[str, Any]) -> Any:
    """Or as many as would take as long."""
    x = operands[0]
    if "Conv" in op_type:
        kernel = operands[3 if op_type == "QLinearConv" else 1].shape[2:]
        places = result.size // result.shape[1] * math.prod(kernel)
        return places * _padded(result.shape[1]) * _padded(x.shape[1] // attributes.get("group", 1))
    if "MatMul" in op_type or op_type in ("Gemm", "Einsum"):
        return result.size * _padded(x.shape[-1])
    if "Attention" in op_type:
        return 1000 * x.size * max(x.shape[1:-1]) // x.shape[-1]
    if op_type in ("InstanceNormalization", "GroupNormalization"):
        return 300 * x.size // x.shape[1] * _padded(x.shape[1])
    if op_type == "LpPool":
        return 2000 * result.size * math.prod(attributes["kernel_shape"])
    if op_type == "AveragePool":
        return 50 * result.size // x.shape[1] * _padded(x.shape[1]) * math.prod(attributes["kernel_shape"])
    return _BLOCK * result.size * math.prod(attributes.get("kernel_shape", ()))


def work_of(op_type: str, operands: list[Array], result: Array, attributes: dict[str, Any]) -> float:
    steps = result.shape[0] * result.shape[1] if op_type in ("GRU", "LSTM", "RNN") else 0
    # Exact products of integers are not made by the matrix unit.
    products = _products(op_type, operands, result, attributes) * (10 if result.dtype == "int32" else 1)
    return _PER_ELEMENT * max(operands[0].size, result.size) + _PER_PRODUCT * float(products) + _PER_TIME_STEP * steps
