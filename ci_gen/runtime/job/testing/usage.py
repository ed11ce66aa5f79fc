"""Sample the leased GPUs: how busy they are, and who holds their memory."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...core.record import GpuUse
from .. import drivers
from ..gpus import Device

METER_INTERVAL_S = 0.5
MB = 1 << 20


class Sample(NamedTuple):
    used_mb: float
    total_mb: float
    busy_percent: float | None
    model: str = ""


class Sampler:
    """Calls back from threads of its own, with the place of a GPU among `devices`. A GPU may give no samples."""

    def __init__(self, vendor: str | None, devices: Sequence[Device], interval_s: float) -> None:
        self._vendor, self._devices, self._interval_s = vendor, devices, interval_s
        self._stopping = threading.Event()
        self._tools: list[subprocess.Popen[bytes]] = []
        self._threads: list[threading.Thread] = []

    def watch_gpus(self, take: Callable[[int, Sample], None]) -> None:
        def row(uuid: str, index: str, used: str, total: str, busy: str, *model: str) -> None:
            for place, device in enumerate(self._devices):
                if device.uuid == uuid or (not device.uuid and device.id in (index, uuid)):
                    percent = float(busy) if busy.isdecimal() else None
                    take(place, Sample(float(used), float(total), percent, ",".join(model)))

        if self._vendor == "amd":
            self._start(lambda: self._read_amd(take))
        else:
            self._ask_nvidia("--query-gpu=uuid,index,memory.used,memory.total,utilization.gpu,name", row)

    def watch_processes(self, take: Callable[[int, int, float], None]) -> None:
        """`take` gets the GPU, a process id, and the megabytes that the process holds there."""
        places = {device.uuid: place for place, device in enumerate(self._devices)}

        def row(uuid: str, pid: str, used: str) -> None:
            if uuid in places:
                take(places[uuid], int(pid), float(used))

        self._ask_nvidia("--query-compute-apps=gpu_uuid,pid,used_memory", row)

    @property
    def alive(self) -> bool:
        """Whether samples of the GPUs may still come."""
        return any(thread.is_alive() for thread in self._threads[:1])

    def stop(self) -> None:
        self._stopping.set()
        for tool in self._tools:
            tool.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):  # one that is stuck in the driver does not die
                tool.wait(1)
        for thread in self._threads:
            thread.join(0.2)

    def _start(self, work: Callable[[], None]) -> None:
        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()

    def _ask_nvidia(self, query: str, row: Callable[..., None]) -> None:
        if not self._devices or self._vendor not in (None, "nvidia"):
            return
        argv = ["nvidia-smi", query, "--format=csv,noheader,nounits", "-lms", str(round(self._interval_s * 1000))]
        try:
            tool = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        except OSError:
            return
        self._tools.append(tool)

        def read() -> None:
            assert tool.stdout
            with tool.stdout:
                for line in tool.stdout:
                    with contextlib.suppress(TypeError, ValueError):  # a message, or [N/A] for a number
                        row(*map(str.strip, line.decode(errors="replace").split(",")))

        self._start(read)

    def _read_amd(self, take: Callable[[int, Sample], None]) -> None:
        while True:
            samples = [_amd_sample(device) for device in self._devices]
            for place, sample in enumerate(samples):
                if sample:
                    take(place, sample)
            if not any(samples) or self._stopping.wait(self._interval_s):
                return


def _amd_sample(device: Device) -> Sample | None:
    def read(name: str) -> int | None:
        try:
            with open(os.path.join(drivers.ROOT, "sys/class/drm", device.lock, "device", name), "rb") as file:
                return int(file.read(), 0)
        except (OSError, ValueError):
            return None

    used, total = read("mem_info_vram_used"), read("mem_info_vram_total")
    if used is None or not total:
        return None
    return Sample(used / MB, total / MB, read("gpu_busy_percent"), str(read("device")))


class GpuMeter:
    """How much a job used the GPUs that it held."""

    def __init__(self, vendor: str | None, devices: Sequence[Device]) -> None:
        self._sampler = Sampler(vendor, devices, METER_INTERVAL_S)
        self._started = 0.0
        self._samples = 0
        self._busy = 0.0
        self._fullest = Sample(-1, 0, None)

    def start(self) -> None:
        self._started = time.monotonic()
        self._sampler.watch_gpus(self._take)

    def stop(self) -> GpuUse | None:
        """None if the driver did not say how busy they were."""
        seconds = round(time.monotonic() - self._started, 1)
        self._sampler.stop()
        if not self._samples:
            return None
        used, total, _, _ = self._fullest
        return GpuUse(seconds, round(self._busy / self._samples, 1), round(used), round(total))

    def _take(self, place: int, sample: Sample) -> None:
        if sample.used_mb > self._fullest.used_mb:
            self._fullest = sample
        if sample.busy_percent is not None:
            self._busy += sample.busy_percent
            self._samples += 1
