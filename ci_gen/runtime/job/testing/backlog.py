"""The tests that wait, and which of them a worker takes next.

They wait in lanes, of which only the heads are looked at. A lane holds tests that need much the same, longest first,
or else the short tests of one file in their order, which one worker runs so that their fixtures are made once.
"""

from __future__ import annotations

import bisect
import math
import zlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from .choose import by_group, inseparable
from .history import Past
from .model import Listing, Test, Usage, peak
from .watch import Need, Room

LONG_S = 1.0  # no shorter test leaves its file's lane to start early
BATCH_COSTS = 4, 40  # a batch lasts between these multiples of what it costs to start
GROWTH = 4  # a batch has at most this many new tests for each whose time is known
GUESS_WEIGHT = 2  # the first guess at a test's memory counts as this many measurements


class Unit(NamedTuple):
    """Tests that go to one worker together."""

    rank: tuple[float, int, int]  # the highest goes first
    tests: tuple[Test, ...]
    seconds: float  # of those that have run before
    new: int  # how many have not
    usage: Usage


class Lane:
    def __init__(self, key: Hashable, in_file: bool = False) -> None:
        self.key, self.in_file = key, in_file
        self.units: list[Unit] = []  # the head is last
        self.seconds, self.new = 0.0, 0
        self.owner: object = None

    def add(self, unit: Unit) -> None:
        bisect.insort(self.units, unit)
        self.seconds, self.new = self.seconds + unit.seconds, self.new + unit.new

    def pop(self) -> Unit:
        unit = self.units.pop()
        self.seconds, self.new = self.seconds - unit.seconds, self.new - unit.new
        return unit

    def split(self, key: Hashable, size: int) -> Lane:
        """Move the last `size` units to a new lane."""
        other = Lane(key, self.in_file)
        for unit in self.units[:size]:
            other.add(unit)
        del self.units[:size]
        self.seconds, self.new = self.seconds - other.seconds, self.new - other.new
        return other


class Guess:
    """What a test that has never run is taken to need: the mean of the others, from a cautious start."""

    def __init__(self, first: Usage) -> None:
        self.tests, self._seconds = 0, 0.0
        self._memory_mb, self._gpu_mb = first.memory_mb * GUESS_WEIGHT, first.gpu_mb * GUESS_WEIGHT

    def add(self, seconds: float, usage: Usage) -> None:
        self.tests += 1
        self._seconds += seconds
        self._memory_mb += usage.memory_mb
        self._gpu_mb += usage.gpu_mb

    @property
    def seconds(self) -> float:
        return self._seconds / self.tests if self.tests else 1.0

    @property
    def usage(self) -> Usage:
        return Usage(self._memory_mb / (self.tests + GUESS_WEIGHT), self._gpu_mb / (self.tests + GUESS_WEIGHT))


class Backlog:
    def __init__(self, listing: Listing, past: Mapping[str, Past], width: int, gpu_mb: float, guess: Guess) -> None:
        """`gpu_mb` is a worker's even share of a GPU's memory."""
        self._listing, self._past, self._width, self._gpu_mb, self._guess = listing, past, width, gpu_mb, guess
        tests = listing.tests
        self._places = {test.name: place for place, test in enumerate(tests)}
        self._long_s = max(LONG_S, sum(past[name].seconds for name in self._places if name in past) / width / 20)
        self._alone = Lane("alone")
        self._lanes: dict[Hashable, Lane] = {}
        self._files: dict[Hashable, Lane] = {}
        self._current: dict[object, Lane] = {}
        self._count = 0
        self.shared = 0  # how many units wait to run beside others
        self._waits: dict[str, int] = {}
        self._followers: dict[str, list[Test]] = {}
        if listing.self_scheduled:
            self._add_whole(tests)
            return
        for test in tests:
            for name in self._places.keys() & test.after:
                self._waits[test.name] = self._waits.get(test.name, 0) + 1
                self._followers.setdefault(name, []).append(test)
        self.add(test for test in tests if test.name not in self._waits)

    @property
    def alone(self) -> int:
        return len(self._alone.units)

    def shared_seconds(self) -> float:
        return sum(map(self._time, [*self._lanes.values(), *self._files.values()]))

    def add(self, tests: Iterable[Test], alone: bool = False) -> None:
        tests = list(tests)
        if self._listing.self_scheduled:
            self._add_whole(tests)
            return
        for together in [*by_group(tests).values(), *([test] for test in tests if not test.group)]:
            self._add(together, alone or self._width == 1 or any(test.alone for test in together))

    def release(self, name: str) -> list[Test]:
        """The tests that waited only for this one's verdict."""
        freed = []
        for test in self._followers.pop(name, ()):
            self._waits[test.name] -= 1
            if not self._waits[test.name]:
                freed.append(test)
        return freed

    def take(self, worker: object, room: Room) -> tuple[list[Test], Need] | None:
        for lane in self._candidates(worker):
            # A worker that joins another's file takes the later half.
            size = len(lane.units) if lane.owner in (None, worker) else math.ceil(len(lane.units) / 2)
            if room.fits(self._need(lane.units[size - 1])):
                if lane.in_file and lane.owner is not worker:
                    lane = self._own(worker, lane, size)
                units = self._batch(lane, self._width, room)
                self.shared -= len(units)
                self._tidy(lane)
                needs = [self._need(unit) for unit in units]
                return _tests(units), needs[0]._replace(usage=peak(need.usage for need in needs))
        return None

    def take_alone(self) -> list[Test]:
        return _tests(self._batch(self._alone, 1, None)) if self._alone.units else []

    def set_aside(self) -> None:
        """Nothing fits, though nothing runs. So the next test is to run alone."""
        lane = next(self._candidates(None))
        self._add(list(lane.pop().tests), alone=True)
        self.shared -= 1
        self._tidy(lane)

    def leave(self, worker: object) -> None:
        lane = self._current.pop(worker, None)
        if lane:
            lane.owner = None

    def _add_whole(self, tests: list[Test]) -> None:
        """For a framework that schedules: one unit of the tests that must run alone, and one of the rest."""
        alone = {test.name for test in tests if test.alone}
        alone = {name for part in inseparable(tests) if alone.intersection(part) for name in part}
        for together in (
            [test._replace(alone=True) for test in tests if test.name in alone],
            [test for test in tests if test.name not in alone],
        ):
            if together:
                self._add(together, alone=True)

    def _add(self, tests: list[Test], alone: bool) -> None:
        known = [self._past[test.name] for test in tests if test.name in self._past]
        seconds, new = sum(past.seconds for past in known), len(tests) - len(known)
        usage = peak(past.usage for past in known)
        first, self._count = tests[0], self._count + 1
        place = self._places[first.name]
        if alone:
            self._alone.add(Unit((0, -place, self._count), tuple(tests), seconds, new, usage))
            return
        size = max(0, math.ceil(math.log2(max(1, usage.gpu_mb / self._gpu_mb))))
        if first.file and len(tests) == 1 and seconds < self._long_s and size < 2:
            lane, weight = self._files.setdefault(first.file, Lane(first.file, in_file=True)), 0.0
        else:
            key = first.locks, first.cores, size
            lane, weight = self._lanes.setdefault(key, Lane(key)), 1e9 * new + seconds
            if self._listing.batch_s and new and len(self._places) > 100:
                place = zlib.crc32(first.name.encode(errors="replace"))  # slow tests are often neighbours
        lane.add(Unit((weight, -place, self._count), tuple(tests), seconds, new, usage))
        self.shared += 1

    def _time(self, work: Lane | Unit) -> float:
        return work.seconds + work.new * self._guess.seconds

    def _need(self, unit: Unit) -> Need:
        usage = unit.usage.peak(self._guess.usage) if unit.new else unit.usage
        return Need(usage, min(unit.tests[0].cores, self._width), unit.tests[0].locks)

    def _candidates(self, worker: object) -> Iterator[Lane]:
        """First the lanes that take longest to empty, since few of their tests fit at once."""

        def time_to_empty(lane: Lane) -> float:
            need = self._need(lane.units[-1])
            return self._time(lane) * (self._width if need.locks else max(need.cores, need.usage.gpu_mb / self._gpu_mb))

        yield from sorted(self._lanes.values(), key=time_to_empty, reverse=True)
        if worker in self._current and self._current[worker].units:
            yield self._current[worker]
        # Files start in their listed order, since what a later one leaves behind in a process may fail an earlier one.
        free = [lane for lane in self._files.values() if lane.owner is None]
        yield from sorted(free, key=lambda lane: self._places[lane.units[-1].tests[0].name])
        yield from sorted((lane for lane in self._files.values() if lane.owner), key=self._time, reverse=True)

    def _own(self, worker: object, lane: Lane, size: int) -> Lane:
        """Make the last `size` units of a file's lane this worker's."""
        self.leave(worker)
        if size < len(lane.units):
            self._count += 1
            lane = self._files[self._count] = lane.split(self._count, size)
        elif lane.owner:
            self.leave(lane.owner)
        lane.owner, self._current[worker] = worker, lane
        return lane

    def _batch(self, lane: Lane, workers: int, room: Room | None) -> list[Unit]:
        """The head, and more if starting a batch has a cost. Batches shrink towards the end, to finish together."""
        cost = 0.0 if self._listing.self_scheduled else self._listing.batch_s
        least, most = (cost * multiple for multiple in BATCH_COSTS)
        limit = min(most, max(least, self._time(lane) / (2 * workers)))
        units = [lane.pop()]
        seconds, new = self._time(units[0]), units[0].new
        # A fixture has a process to itself, so that the end of a later test does not end what it started.
        while cost and lane.units and units[0].tests[0].name not in self._followers:
            unit = lane.units[-1]
            seconds, new = seconds + self._time(unit), new + unit.new
            if seconds > limit or new > GROWTH * self._guess.tests or unit.tests[0].name in self._followers:
                break
            if room and not room.fits(self._need(unit)):
                break
            units.append(lane.pop())
        return units

    def _tidy(self, lane: Lane) -> None:
        lanes = self._files if lane.in_file else self._lanes
        if not lane.units and lanes.get(lane.key) is lane:
            del lanes[lane.key]


def _tests(units: list[Unit]) -> list[Test]:
    return [test for unit in units for test in unit.tests]
