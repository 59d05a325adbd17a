"""The search for the smallest shapes. It knows no operator's rules: the CPU refuses sizes that do not fit together."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from itertools import combinations

from hexglass.running.outcome import Case
from hexglass.tools.reducing.cropping import Extent, cropped, extents

Group = tuple[Extent, ...]


def shrink_shapes(case: Case, still_fails: Callable[[Case], bool], *, values_matter: bool) -> None:
    """Each case for which `still_fails` is true is smaller than the one before."""
    # First the sizes that play no part. Once another is at its threshold, the least change hides the failure.
    for group in _by_size(extents(case)):
        if still_fails(smaller := cropped(case, dict.fromkeys(group, 1))):
            case = smaller
    settled: set[tuple[object, ...]] = set()
    while True:
        start = case
        for group in _groups(extents(start)):
            for keep_end in (False, True) if values_matter else (False,):
                sizes = _sizes_of(group, case)
                if (keep_end, *sizes.items()) not in settled:
                    case = _shrink_group(case, sizes, keep_end, still_fails)
                    settled.add((keep_end, *_sizes_of(group, case).items()))
        if case is start:
            return


def _sizes_of(group: Group, case: Case) -> dict[Extent, int]:
    current = extents(case)
    return {extent: current.get(extent, 1) for extent in group}


def _groups(sizes: Mapping[Extent, int]) -> Iterator[Group]:
    """Extents that may have to shrink together: all of one size, each alone, then pairs, as across a Reshape."""
    yield from _by_size(sizes)
    for count in 1, 2:
        yield from combinations(sorted(sizes, key=lambda extent: -sizes[extent]), count)


def _by_size(sizes: Mapping[Extent, int]) -> list[Group]:
    largest_first = sorted(set(sizes.values()), reverse=True)
    return [tuple(extent for extent in sizes if sizes[extent] == size) for size in largest_first]


def _shrink_group(case: Case, sizes: Mapping[Extent, int], keep_end: bool, still_fails: Callable[[Case], bool]) -> Case:
    """The extents keep their proportions, so their common divisor is what shrinks."""
    whole = math.gcd(*sizes.values())
    best, verdicts = case, {whole: True}

    def fails_with(part: int) -> bool:
        nonlocal best
        if part not in verdicts:
            smaller = cropped(case, {extent: size // whole * part for extent, size in sizes.items()}, keep_end=keep_end)
            verdicts[part] = still_fails(smaller)
            best = smaller if verdicts[part] else best
        return verdicts[part]

    # Three probes spare a whole bisection for the many groups that go to 1 or do not shrink at all.
    enough = next((part for part in (1, whole // 2, whole - 1) if fails_with(part)), None)
    if enough is not None:
        too_small = max((part for part in verdicts if part < enough), default=0)
        bisect_left(range(enough), True, lo=too_small + 1, key=fails_with)
    return best
