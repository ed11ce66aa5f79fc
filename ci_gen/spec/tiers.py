"""Choose few cells that still show every value, or every pair of values, of a matrix."""

import heapq
from collections.abc import Hashable, Sequence
from itertools import combinations

from ci_gen.runtime.core.cells import Cell, flatten, meets
from ci_gen.spec.model import Conditions, Rotations

STRENGTHS = {"reduced": 1, "pairwise": 2}
MAX_ROTATIONS = 64


def rotations(cells: Sequence[Cell], strength: int, whens: Sequence[Conditions]) -> Rotations:
    """Sets of cell numbers to take turns. Each set shows all combinations of `strength` values, and runs each step.

    Later sets prefer the cells that earlier ones left out, until every cell has had a turn.
    """
    shows = [_features(cell, strength, whens) for cell in cells]
    turns = [0] * len(cells)
    result: list[tuple[int, ...]] = []
    while 0 in turns and len(result) < MAX_ROTATIONS:
        result.append(_cover(shows, turns))
        for number in result[-1]:
            turns[number] += 1
    return tuple(result)


def _features(cell: Cell, strength: int, whens: Sequence[Conditions]) -> set[Hashable]:
    values = sorted(flatten(cell).items())
    shown = (group for size in range(1, strength + 1) for group in combinations(values, size))
    return {*shown, *(step for step, when in enumerate(whens) if meets(cell, when))}


def _cover(shows: list[set[Hashable]], turns: list[int]) -> tuple[int, ...]:
    """Greedy set cover from a cell that has had no turn. A cell's gain only falls, so a heap needs few updates."""
    chosen = [turns.index(0)]
    missing = set().union(*shows) - shows[chosen[0]]
    heap = [(-len(features & missing), turns[number], number) for number, features in enumerate(shows)]
    heapq.heapify(heap)
    while missing:
        loss, turn, number = heapq.heappop(heap)
        gain = len(shows[number] & missing)
        if gain == -loss:
            chosen.append(number)
            missing -= shows[number]
        elif gain:
            heapq.heappush(heap, (-gain, turn, number))
    return tuple(sorted(chosen))
