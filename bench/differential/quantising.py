"""Builders that write the same layers as a quantiser would: with quantised weights, or in the QDQ form."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import helper

from bench.differential.building import Builder, need
from bench.differential.noise import MOVERS, ROUNDING
from bench.differential.values import Value
from hexglass.model.signature import Array

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_WITH_BIAS = (*_PRODUCTS, "InstanceNormalization", "LayerNormalization")
_WITH_QUANTISED_CONSTANTS = (
    *_WITH_BIAS,
    "Add",
    "Concat",
    "Div",
    "Gather",
    "Max",
    "Min",
    "Mul",
    "PRelu",
    "Sub",
    "Where",
)
_KEEPING_THE_RANGE = MOVERS - {"Concat", "Pad", "ScatterND"} | {"MaxPool", "Resize"}


@dataclass(frozen=True)
class Encoding:
    scale: Array
    zero_point: Array

    @staticmethod
    def covering(low: Any, high: Any, dtype: Any, *, symmetric: bool = False) -> "Encoding":
        limits = np.iinfo(dtype)
        low, high = np.minimum(low, 0), np.maximum(high, 0)
        if symmetric:
            scale = np.maximum(np.maximum(-low, high), 1e-9) / ((limits.max - limits.min) // 2)
            zero_point = np.full(np.shape(scale), (limits.max + limits.min + 1) // 2)
        else:
            scale = np.maximum(high - low, 1e-9) / (limits.max - limits.min)
            zero_point = limits.min + np.round(-low / scale)
        return Encoding(np.asarray(scale, np.float32), np.asarray(zero_point).astype(dtype))

    def quantise(self, array: Array) -> Array:
        limits = np.iinfo(self.zero_point.dtype)
        steps = np.rint(array / self.scale).astype(np.float64) + self.zero_point
        return np.asarray(np.clip(steps, limits.min, limits.max)).astype(self.zero_point.dtype)

    def dequantise(self, steps: Array) -> Array:
        return np.asarray((steps.astype(np.int64) - self.zero_point).astype(np.float32) * self.scale)

    def round(self, array: Array) -> Array:
        return self.dequantise(self.quantise(array))


def _channel_axis(op_type: str, weights: Array, attributes: dict[str, Any]) -> int:
    if op_type == "Conv" or attributes.get("transB"):
        return 0
    return 1 if op_type == "ConvTranspose" else weights.ndim - 1


def _is_float_constant(operand: Any) -> bool:
    return operand is not None and not isinstance(operand, Value) and np.asarray(operand).dtype.kind == "f"


class WeightQuantiser(Builder):
    """Quantises the constant weights of products, and leaves activations in floats."""

    def __init__(self, *arguments: Any, weight_type: Any) -> None:
        super().__init__(*arguments)
        self._weight_type = weight_type
        self._per_channel = self.chance(0.5)
        self._symmetric = self.chance(0.9 if np.dtype(weight_type).kind == "i" else 0.2)
        self.encodings: dict[Value, Encoding] = {}

    def node_with_outputs(self, count: int, op_type: str, *operands: Any, **attributes: Any) -> list[Value]:
        if op_type in _PRODUCTS and _is_float_constant(operands[1]):
            operands = (operands[0], self.weights(op_type, operands[1], attributes), *operands[2:])
        return super().node_with_outputs(count, op_type, *operands, **attributes)

    def weights(self, op_type: str, array: Array, attributes: dict[str, Any]) -> Value:
        axis = _channel_axis(op_type, array, attributes)
        per_channel = self._per_channel and self._symmetric and array.ndim > 1
        others = tuple(each for each in range(array.ndim) if each != axis) if per_channel else None
        low, high = array.min(others, keepdims=per_channel), array.max(others, keepdims=per_channel)
        return self.stored(array, Encoding.covering(low, high, self._weight_type, symmetric=self._symmetric), axis)

    def stored(self, array: Array, encoding: Encoding, axis: int = 0) -> Value:
        """A quantised constant behind its DequantizeLinear."""
        steps = encoding.quantise(array)
        parts = [part.ravel() if part.ndim else part for part in (encoding.scale, encoding.zero_point)]
        names = [self.constant(part).name for part in (steps, *parts)]
        result = self.named(encoding.dequantise(steps))
        attributes: dict[str, Any] = {"axis": axis} if encoding.scale.ndim else {}
        self.nodes.append(helper.make_node("DequantizeLinear", names, [result.name], result.name, **attributes))
        self.encodings[result] = encoding
        return result


class Quantiser(WeightQuantiser):
    """Puts a QuantizeLinear and a DequantizeLinear behind every float input and result."""

    def __init__(self, *arguments: Any, activation_type: Any, weight_type: Any) -> None:
        super().__init__(*arguments, weight_type=weight_type)
        self._activation_type = activation_type
        self._unrounded: dict[Value, Value] = {}

    def input(self, array: Array) -> Value:
        x = super().input(array)
        return self._quantised(x, self._calibrated(array)) if x.is_float else x

    def shared(self, array: Array) -> Value:
        if array.dtype.kind != "f":
            return super().shared(array)
        self.drawn.append(self.stored(array, Encoding.covering(array.min(), array.max(), self._activation_type)))
        return self.drawn[-1]

    def node_with_outputs(self, count: int, op_type: str, *operands: Any, **attributes: Any) -> list[Value]:
        first = operands[0]
        if op_type in ("Relu", "Clip") and self.chance(0.5):
            operands = (self._unrounded.get(first, first), *operands[1:])
        ready: list[Any] = []
        for operand in operands:
            is_due = op_type in _WITH_QUANTISED_CONSTANTS and _is_float_constant(operand)
            ready.append(self._operand(op_type, ready, np.asarray(operand, "f"), attributes) if is_due else operand)
        known = len(self.results)
        results = super().node_with_outputs(count, op_type, *ready, **attributes)
        del self.results[known:]
        keeps = op_type in _KEEPING_THE_RANGE and isinstance(ready[0], Value) and self.chance(0.75)
        kept = self.encodings.get(ready[0]) if keeps else None
        # docs/limits.md: with 16-bit activations, a product can be a few steps off.
        steps = 4 if op_type in _PRODUCTS and np.dtype(self._activation_type).itemsize == 2 else 0.5
        return [self._quantised(y, kept or self._calibrated(y.array), steps) if y.is_float else y for y in results]

    def _operand(self, op_type: str, earlier: list[Any], array: Array, attributes: dict[str, Any]) -> Value:
        if op_type in _PRODUCTS and len(earlier) == 1:
            return self.weights(op_type, array, attributes)
        if op_type in _WITH_BIAS and len(earlier) == 2:
            need(all(operand in self.encodings for operand in earlier))
            x, weights = (self.encodings[operand].scale for operand in earlier)
            scale = np.asarray(x * (weights.ravel() if weights.ndim else weights))
            need(scale.size == 1 or scale.shape == array.shape)
            need(np.abs(array / scale).max() < 2**31)
            return self.stored(array, Encoding(scale, np.zeros(scale.shape, np.int32)))
        return self.stored(array, Encoding.covering(array.min(), array.max(), self._activation_type))

    def _calibrated(self, array: Array) -> Encoding:
        """Calibration saw other data, whose range may have been narrower or, with outliers, far wider."""
        outliers = (4, 30, 300) if np.dtype(self._activation_type).itemsize == 2 else (2,)
        margin = self.pick(*outliers) if self.chance(0.1) else self.pick(1, 1, 1.1, 1.3, 0.8)
        low, high = margin * float(array.min()), margin * float(array.max())
        need(max(-low, high) < 2**15)
        return Encoding.covering(low, high, self._activation_type, symmetric=self.chance(0.1))

    def _quantised(self, x: Value, encoding: Encoding, steps_off: float = 0.5) -> Value:
        """A result may be rounded to either neighbouring step, and may pass through FP16."""
        step = float(encoding.scale)
        array = encoding.round(x.array)
        doubt = 0 if np.array_equal(array, x.array) else steps_off * step
        doubt_here = doubt + ROUNDING * np.abs(array)
        shadows = [encoding.round(shadow + doubt_here * self.signs(x.shape)) for shadow in x.shadows]
        result = self._behind_pair(x, encoding, self.named(array, shadows, max(x.grain, step / 2)))
        self._unrounded[result] = x
        return result

    def _behind_pair(self, x: Value, encoding: Encoding, result: Value) -> Value:
        names, steps = [self.constant(part).name for part in (encoding.scale, encoding.zero_point)], f"{result.name}q"
        self.nodes.append(helper.make_node("QuantizeLinear", [x.name, *names], [steps], steps))
        self.append(helper.make_node("DequantizeLinear", [steps, *names], []), [result])
        self.encodings[result] = encoding
        return result

    def saturated(self, y: Value) -> Value:
        """The same result in an encoding that is far too narrow, as that of a layer which calibration left idle."""
        need(y in self._unrounded)
        x, share = self._unrounded[y], 10.0 ** -self.between(1, 6)
        encoding = Encoding.covering(share * x.array.min(), share * x.array.max(), self._activation_type)
        result = self.named(encoding.round(x.array), grain=float(encoding.scale))
        undecided = encoding.quantise(x.array - x.allowed_error) != encoding.quantise(x.array + x.allowed_error)
        need(undecided.mean() < 0.5)
        return self._behind_pair(x, encoding, replace(result, undecided=undecided))
