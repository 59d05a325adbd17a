"""Both sides' values of one tensor, in shared bins."""

import numpy as np

from hexglass.model.signature import Array
from hexglass.tools.comparing.result import Histogram

_BINS = 48


def histogram(
    node: str, value: str, cpu: Array, npu: Array, labels: tuple[str, str] = Histogram.sides
) -> Histogram | None:
    """None if there is no finite number to count."""
    if cpu.dtype.kind not in "biuf":
        return None
    sides = [side[np.isfinite(side)].astype(np.float64) for side in (cpu, npu)]
    both = np.concatenate(sides)
    if not both.size:
        return None
    # Linear around zero and logarithmic beyond the typical value, so that one outlier leaves the rest visible.
    typical = float(np.median(np.abs(both[both != 0]))) if both.any() else 1.0
    edges = np.histogram_bin_edges(np.arcsinh(both / typical), _BINS)
    cpu_counts, npu_counts = (np.histogram(np.arcsinh(side / typical), edges)[0].tolist() for side in sides)
    return Histogram(node, value, (np.sinh(edges) * typical).tolist(), cpu_counts, npu_counts, labels)
