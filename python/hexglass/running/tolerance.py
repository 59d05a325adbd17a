"""A stricter test than agreement, for small models: element by element."""

import numpy as np

from hexglass.model.signature import Array


def assert_close(name: str, actual: Array, expected: Array, rtol: float, atol: float) -> None:
    __tracebackhide__ = True
    label = f"output {name!r}"
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{label} is {actual.dtype}{list(actual.shape)}, but {expected.dtype}{list(expected.shape)} on the CPU"
    )
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    magnitudes = np.abs(expected[np.isfinite(expected)])
    typical = float(np.median(magnitudes)) if magnitudes.size else 0.0
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol + rtol * typical, err_msg=label)
