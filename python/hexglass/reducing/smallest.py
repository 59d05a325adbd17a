"""The search for the smallest shapes. It knows no operator's rules: the CPU refuses sizes that do not fit together."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import combinations

from hexglass.reducing.cropping import Extent, cropped, extents
from hexglass.reducing.outcome import Case

Group = tuple[Extent, ...]


def shrink_shapes(case: Case, still_fails: Callable[[Case], bool], *, values_matter: bool) -> None:
    """Each case for which `still_fails` is true is smaller than the one before."""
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
    by_size: dict[int, list[Extent]] = defaultdict(list)
    largest_first = sorted(sizes, key=lambda extent: -sizes[extent])
    for extent in largest_first:
        by_size[sizes[extent]].append(extent)
    yield from map(tuple, by_size.values())
    yield from combinations(largest_first, 1)
    yield from combinations(largest_first, 2)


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
