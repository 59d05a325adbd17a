"""Long lists in messages."""

from collections.abc import Sequence

_ITEMS_SHOWN = 6


def shortened(items: Sequence[str], separator: str = ", ") -> str:
    more = f" and {len(items) - _ITEMS_SHOWN} more" if items[_ITEMS_SHOWN:] else ""
    return separator.join(items[:_ITEMS_SHOWN]) + more
