import pytest

from bench.differential.isolation import FAULTS, verdicts

_BATCH = 100


@pytest.mark.parametrize("first", range(0, 3 * _BATCH, _BATCH))
def test_random_graphs_give_the_cpus_results(first):
    results = list(verdicts(range(first, first + _BATCH)))
    assert [result for result in results if result[1] in FAULTS] == []
    assert sum(verdict == "right" for _, verdict, _ in results) > 0.9 * _BATCH
