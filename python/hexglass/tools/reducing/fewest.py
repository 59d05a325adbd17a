"""The search for the fewest nodes: a list of them in run order, and a test of any part of it."""

from bisect import bisect_left
from collections.abc import Callable

StillFails = Callable[[list[int]], bool]


def earliest_stretch(nodes: list[int], still_fails: StillFails) -> list[int]:
    """Ends at the first node that brings the failure about, so that a cause is kept rather than its effect."""
    end = bisect_left(range(len(nodes)), True, lo=1, key=lambda count: still_fails(nodes[:count]))
    length = 1
    while length < end:
        if still_fails(nodes[end - length : end]):
            return nodes[end - length : end]
        length *= 2
    return nodes[:end]


def without_bystanders(nodes: list[int], still_fails: StillFails) -> list[int]:
    """Drops ever shorter runs of nodes, until no single one can go."""
    length = max(len(nodes) // 2, 1)
    while True:
        count, start = len(nodes), 0
        while start < len(nodes):
            rest = nodes[:start] + nodes[start + length :]
            if rest and still_fails(rest):
                nodes = rest
            else:
                start += length
        if length == 1 and len(nodes) == count:
            return nodes
        length = max(length // 2, 1)
