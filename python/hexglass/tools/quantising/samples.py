"""Which samples calibrate, and which judge."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.running.cpu import CpuSession

_FEWEST = 4
_MOST_UNSEEN = 16
_PADDED_TWINS = 2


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


def padded_twins(samples: Sequence[Sample]) -> list[Sample]:
    """Samples without padding would leave a mask no range. So inputs that are all ones get zeros at their end."""
    masks = [
        name
        for name, array in samples[0].items()
        if array.ndim > 1 and array.dtype.kind in "biuf" and all((sample[name] == 1).all() for sample in samples)
    ]
    twins = []
    for sample in samples[:_PADDED_TWINS] if masks else ():
        twins.append(twin := sample | {name: sample[name].copy() for name in masks})
        for name in masks:
            twin[name][..., 1 + 2 * twin[name].shape[-1] // 3 :] = 0
    return twins


def runnable(model: Model, samples: Sequence[Sample]) -> list[Sample]:
    """Those that give finite results, since an input of ones need not have been a mask."""
    session, found = CpuSession(model), []
    for sample in samples:
        with suppress(HexglassError):
            results = session.run(sample).values()
            if all(
                np.isfinite(each).all() for each in results if isinstance(each, np.ndarray) and each.dtype.kind == "f"
            ):
                found.append(sample)
    return found
