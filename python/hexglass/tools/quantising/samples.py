"""Which samples calibrate, and which judge."""

from collections.abc import Sequence

import numpy as np

from hexglass.errors import HexglassError
from hexglass.model.signature import Sample

_FEWEST = 4
_MOST_UNSEEN = 16


def split_samples(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Those for calibration, and every fourth, which it never sees."""
    for number, sample in enumerate(samples, 1):
        for name, array in sample.items():
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                what = "NaN" if np.isnan(array).any() else "an infinity"
                raise HexglassError(
                    f"sample {number} holds {what} in {name!r}, and no range can be calibrated from that"
                )
    distinct = list(
        {tuple((array.shape, array.tobytes()) for array in each.values()): each for each in samples}.values()
    )
    if len(distinct) < _FEWEST:
        kind = "" if len(distinct) == len(samples) else " different"
        raise HexglassError(
            f"quantising takes at least {_FEWEST} samples, some to calibrate and some to judge, and --inputs has "
            f"{len(distinct)}{kind}. Eight or more are better"
        )
    step = max(_FEWEST, len(distinct) // _MOST_UNSEEN)
    return [each for index, each in enumerate(distinct, 1) if index % step], distinct[step - 1 :: step]
