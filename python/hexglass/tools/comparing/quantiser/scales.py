"""What is wrong with a scale, judged by the values that it has to hold."""

import math

import numpy as np

from hexglass.model.encodings import Encoding
from hexglass.model.signature import Array
from hexglass.running.agreement import compare
from hexglass.tools.comparing.faults import Fault
from hexglass.tools.comparing.result import Kind

_LARGEST_SENSIBLE_SCALE = 1000
# Values that round to zero are mostly a quarter of a step. These are of another order altogether.
_VANISHING_STEPS = 1e-3
# Calibration by percentile cuts off outliers on purpose, and stays above this.
_SATURATED_SQNR = 20.0
_RELU6_END = 6


def is_absurd(scale: float) -> bool:
    return not 0 < scale <= _LARGEST_SENSIBLE_SCALE


def scale_fault(subject: str, exact: Array, rounded: Array, step: float) -> Fault:
    """The best account of the difference. A coarse scale is what remains, and is a fault only if it does harm."""
    finite = np.isfinite(exact)
    exact, rounded = exact[finite].astype(np.float64), rounded[finite].astype(np.float64)
    erased = np.abs(exact[(exact != 0) & (rounded == 0)])
    vanishes = erased.size > 0 and np.median(erased) < _VANISHING_STEPS * step
    if not 0 < step < math.inf or (is_absurd(step) and vanishes):
        evidence = f"{subject} has the scale {step:.2g}"
        return Fault(
            Kind.ABSURD_SCALE, evidence + (f", so values up to {erased.max():.3g} become 0" if vanishes else "")
        )
    errors = np.abs(rounded - exact)
    clipped = errors > step
    if np.linalg.norm(errors[clipped]) > np.linalg.norm(errors[~clipped]):
        worst = errors.argmax()
        share = f"{np.count_nonzero(clipped):,} of {exact.size:,}"
        evidence = f"{subject} reaches {exact[worst]:.3g}, but its range ends at {rounded[worst]:.3g}"
        return Fault(Kind.SATURATED_SCALE, f"{evidence}, which cuts off {share} values")
    typical = np.median(np.abs(exact[exact != 0])) if exact.any() else 0
    return Fault(Kind.COARSE_SCALE, f"{subject} has steps of {step:.2g}, and half its values are within {typical:.2g}")


def is_plain_to_see(fault: Fault, exact: Array, rounded: Array) -> bool:
    """Whether it is worth naming even if its harm is unknown."""
    if fault.kind is Kind.SATURATED_SCALE:
        return not compare("", rounded.astype(np.float64), exact.astype(np.float64), _SATURATED_SQNR).agrees
    return fault.kind is Kind.ABSURD_SCALE


def with_likely_activation(unrounded: Array, encoding: Encoding) -> Array:
    """A range that begins at 0 may stand for a Relu, and if it ends at 6, for a Relu6."""
    limits = np.iinfo(encoding.zero.dtype)
    if (encoding.zero != limits.min).any():
        return unrounded
    is_relu6 = np.allclose(encoding.scale.astype(np.float64) * (limits.max - limits.min), _RELU6_END, rtol=0.01)
    return np.asarray(np.clip(unrounded, 0, _RELU6_END if is_relu6 else None))
