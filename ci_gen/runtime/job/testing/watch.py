"""Measure what each worker holds, and say how much room the machine has for another test."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from .limits import MB, Limits
from .model import Usage
from .session import Session
from .usage import Sample, Sampler
from .worker import Worker

INTERVAL_S = 0.1
NO_GPU_INTERVAL_S = 0.25
MACHINE_INTERVAL_S = 0.5
FIRST_SAMPLE_S = 5.0
STALE_S = 1.0  # the driver no longer lists the process
USABLE = 0.95  # of the memory; the rest is for what the samples miss


class Need(NamedTuple):
    usage: Usage = Usage()
    cores: int = 1
    locks: frozenset[str] = frozenset()


class Room(NamedTuple):
    cores: float
    memory_mb: float
    gpu_mb: float  # on the worker's first GPU
    every_gpu_mb: float  # on the fullest
    locked: frozenset[str] = frozenset()

    def fits(self, need: Need) -> bool:
        gpu_mb = self.every_gpu_mb if need.usage.every_gpu else self.gpu_mb
        return (
            need.cores <= self.cores
            and need.usage.memory_mb <= self.memory_mb
            and need.usage.gpu_mb <= max(0, gpu_mb)
            and self.locked.isdisjoint(need.locks)
        )


class Watch:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.limits = Limits()
        self.cores = self.limits.cores
        self.memory_mb = self.limits.free_mb(0) * USABLE  # for all the tests together
        self.gpu_mb = [math.inf] * max(1, len(session.request.devices))  # likewise, on each GPU
        self.held: dict[Worker, Usage] = {}
        self.by_process = False  # whether the driver's process ids are ours, as they are not in most containers
        self._sampled = self._surveyed = self._heard_of_gpus = self._heard_of_processes = 0.0
        self._first: dict[int, Sample] = {}
        self._last: dict[int, Sample] = {}
        self._processes: dict[tuple[int, int], tuple[float, float]] = {}  # by GPU and process: megabytes, and when
        self._sampler = Sampler(session.request.vendor, session.request.devices, INTERVAL_S)
        self._sampler.watch_gpus(self._take_gpu)
        self._sampler.watch_processes(self._take_process)

    def close(self) -> None:
        self._sampler.stop()
        self.limits.close()

    def await_gpus(self) -> None:
        """What a GPU holds before the first test belongs to others."""
        end = time.monotonic() + FIRST_SAMPLE_S
        while len(self._first) < len(self._session.request.devices) and self._sampler.alive and time.monotonic() < end:
            time.sleep(0.005)
        for place, sample in list(self._first.items()):
            self.gpu_mb[place] = (sample.total_mb - sample.used_mb) * USABLE

    def interchangeable_gpus(self) -> int:
        """How many of the GPUs may stand first. On another model, a test might get another verdict."""
        models = {(sample.model, sample.total_mb) for sample in list(self._first.values())}
        return len(self.gpu_mb) if len(models) <= 1 else 1

    def room(self, gpu: int, claims: Mapping[Worker, Need], others: Collection[Worker], cores: int) -> Room:
        """What the other workers leave. Each counts as what its test is expected to need, or what it holds if more."""
        memory_mb, gpu_mb = self.memory_mb, list(self.gpu_mb)
        locked: frozenset[str] = frozenset()
        busy = 0
        for worker in others:
            usage = self.held.get(worker, Usage()) if worker.child else Usage()
            if worker in claims:
                usage = usage.peak(claims[worker].usage)
                locked |= claims[worker].locks
                busy += claims[worker].cores
            memory_mb -= usage.memory_mb
            for place in range(len(gpu_mb)) if usage.every_gpu else [worker.seat.gpu]:
                gpu_mb[place] -= usage.gpu_mb
        return Room(cores - busy if busy else math.inf, memory_mb, gpu_mb[gpu], min(gpu_mb), locked)

    def sample(self, workers: Collection[Worker]) -> None:
        now = time.monotonic()
        if now - self._sampled < (INTERVAL_S if self._first else NO_GPU_INTERVAL_S):
            return
        self._sampled = now
        sessions = {worker.child.process.pid: worker for worker in workers if worker.child}
        owners = _owners(sessions)
        memory = dict.fromkeys(sessions.values(), 0.0)
        for pid, worker in owners.items():
            memory[worker] += _resident_mb(pid)
        self.held = {}
        heard = self._heard_of_processes if self.by_process else self._heard_of_gpus
        for worker, by_gpu in self._gpu_memory(owners, list(memory)).items():
            elsewhere = any(megabytes for place, megabytes in by_gpu.items() if place != worker.seat.gpu)
            self.held[worker] = usage = Usage(memory[worker], max(by_gpu.values(), default=0.0), elsewhere)
            for attempt in worker.running.values():
                fresh = heard - attempt.started > INTERVAL_S / 2  # or the figure may be that of the last test
                attempt.usage = attempt.usage.peak(usage if fresh else Usage(usage.memory_mb))
        if now - self._surveyed >= MACHINE_INTERVAL_S:
            self._surveyed = now
            self.cores = self.limits.cores_now()
            ours = sum(memory.values())
            self.memory_mb = (self.limits.free_mb(ours) + ours) * USABLE

    def _gpu_memory(self, owners: Mapping[int, Worker], workers: list[Worker]) -> dict[Worker, dict[int, float]]:
        held: dict[Worker, dict[int, float]] = {worker: {} for worker in workers}
        for (place, pid), (megabytes, when) in list(self._processes.items()):
            if time.monotonic() - when > STALE_S:
                del self._processes[place, pid]
            elif pid in owners:
                self.by_process = True
                held[owners[pid]][place] = held[owners[pid]].get(place, 0.0) + megabytes
        if not self.by_process:  # then the workers on a GPU are taken to hold equal parts
            for place, sample in list(self._last.items()):
                users = [worker for worker in workers if worker.seat.gpu == place or worker.seat.alone]
                for worker in users:
                    held[worker][place] = max(0.0, sample.used_mb - self._first[place].used_mb) / len(users)
        return held

    def _take_gpu(self, place: int, sample: Sample) -> None:
        self._first.setdefault(place, sample)
        self._last[place] = sample
        self._heard_of_gpus = time.monotonic()

    def _take_process(self, place: int, pid: int, megabytes: float) -> None:
        self._processes[place, pid] = megabytes, time.monotonic()
        self._heard_of_processes = time.monotonic()


def _owners(sessions: Mapping[int, Worker]) -> dict[int, Worker]:
    owners = {}
    with contextlib.suppress(FileNotFoundError):
        for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
            with contextlib.suppress(OSError):
                if worker := sessions.get(os.getsid(pid)):
                    owners[pid] = worker
    return owners


def _resident_mb(pid: int) -> float:
    try:
        with open(f"/proc/{pid}/statm", "rb", buffering=0) as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / MB
    except (OSError, IndexError):
        return 0.0
