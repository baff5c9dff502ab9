"""Which rank owns which summand."""

import heapq
from collections.abc import Sequence


def place(costs: Sequence[float], ranks: int) -> list[list[int]]:
    """For each rank, the indices of its summands.

    With more ranks than summands, rank 0 only coordinates. Otherwise the dearest summand goes first,
    each to the least loaded rank; rank 0, which also forms the consensus, is served last.
    """
    if ranks > len(costs):
        return [[rank - 1] if 1 <= rank <= len(costs) else [] for rank in range(ranks)]
    shares: list[list[int]] = [[] for _ in range(ranks)]
    loads = sorted((0.0, -rank) for rank in range(ranks))
    for index in sorted(range(len(costs)), key=lambda index: -costs[index]):
        load, key = loads[0]
        heapq.heapreplace(loads, (load + costs[index], key))
        shares[-key].append(index)
    return [sorted(share) for share in shares]
