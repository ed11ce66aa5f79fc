"""The cores and memory that this job may use: by its affinity, its control groups and its scheduler."""

from __future__ import annotations

import contextlib
import math
import os
import re
import socket
import zlib
from collections.abc import Iterator, Mapping

ROOT = "/"  # of /proc and /sys
MB = 1 << 20

THREAD_POOLS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "TORCHINDUCTOR_COMPILE_THREADS",
)
# JAX and TensorFlow otherwise take most of every GPU's memory as they start.
ON_DEMAND = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
# Open MPI 4 otherwise binds the ranks of every test to the same first cores. Version 5 has another variable for this,
# under which `--map-by slot:PE=2` fails.
UNBOUND = {"OMPI_MCA_hwloc_base_binding_policy": "none"}


def sharing_env(env: Mapping[str, str], threads: int) -> dict[str, str]:
    """For a test that runs beside others. What the user has set stays."""
    caps = dict.fromkeys(THREAD_POOLS, str(threads))
    if "OMP_NUM_THREADS" in env:
        caps = {name: caps[name] for name in THREAD_POOLS[-2:]}  # the others would follow it, and override it if set
    return {name: value for name, value in {**caps, **ON_DEMAND, **UNBOUND}.items() if name not in env}


class Limits:
    """While it is open, other jobs on the same cores see this one, and take only their share."""

    def __init__(self) -> None:
        affinity = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
        self._visible = len(affinity)
        self.cores = max(1, int(min([self._visible, *_cpu_quotas(), *_allotted("Cpus", "SLURM_CPUS_ON_NODE")])))
        self._allotted_mb = min([math.inf, *_allotted("Memory", "SLURM_MEM_PER_NODE"), *_slurm_memory_by_cpu()])
        self._memory_groups = list(_groups("memory"))
        # An abstract socket's name is a mark that needs no file, and that goes with its process. Nothing connects.
        key = zlib.crc32(f"{sorted(affinity)} {os.environ.get('CI_GPU_LOCKS')}".encode(errors="replace"))
        self._mark = f"ci-gen-cores-{key:08x}-"
        self._socket = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(OSError):
            self._socket.bind(f"\0{self._mark}{os.urandom(8).hex()}")

    def close(self) -> None:
        self._socket.close()

    def cores_now(self) -> int:
        jobs = max(1, _read("proc/net/unix").count(f"@{self._mark}"))
        return min(self.cores, math.ceil(self._visible / jobs))

    def free_mb(self, held_mb: float) -> float:
        """How much more memory the job can take, given what its tests hold."""
        free = [self._allotted_mb - held_mb]
        free += [kilobytes / 1024 for kilobytes in _numbers(r"^MemAvailable: +(\d+)", "proc/meminfo")]
        for group in self._memory_groups:
            limits = _numbers(r"^(\d+)", *(f"{group}/memory.{name}" for name in ("max", "high", "limit_in_bytes")))
            if limits:
                used = _numbers(r"^(\d+)", f"{group}/memory.current", f"{group}/memory.usage_in_bytes")
                # The kernel gives up cached files before it kills. Version 1 has them twice, with and without children.
                cached = sum(
                    max(_numbers(rf"^(?:total_)?{kind}_file (\d+)", f"{group}/memory.stat"), default=0)
                    for kind in ("active", "inactive")
                )
                free.append((min(limits) - max(0, sum(used) - cached)) / MB)
        return min(free)


def _groups(controller: str) -> Iterator[str]:
    """The folders of this process's control groups and their parents. In a container, only the top one is there."""
    for line in _read("proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            parts = [part for part in path.split("/") if part]
            for depth in range(len(parts) + 1):
                yield os.path.join("sys/fs/cgroup", controller if controllers else "", *parts[:depth])


def _cpu_quotas() -> Iterator[float]:
    for group in _groups("cpu"):
        text = _read(f"{group}/cpu.max") or _read(f"{group}/cpu.cfs_quota_us") + _read(f"{group}/cpu.cfs_period_us")
        if quota := re.match(r"(\d+)\s+([1-9]\d*)", text):
            yield int(quota[1]) / int(quota[2])


def _allotted(attribute: str, variable: str) -> list[int]:
    """By HTCondor's description of the slot, or by Slurm's variable, in which 0 means all."""
    slot = os.environ.get("_CONDOR_MACHINE_AD")
    found = _numbers(rf"^{attribute} = (\d+)$", slot) if slot else []
    value = os.environ.get(variable, "")
    return [number for number in [*found, int(value) if value.isdecimal() else 0] if number]


def _slurm_memory_by_cpu() -> list[int]:
    each, cpus = os.environ.get("SLURM_MEM_PER_CPU", ""), os.environ.get("SLURM_CPUS_ON_NODE", "")
    return [int(each) * int(cpus)] if each.isdecimal() and cpus.isdecimal() and int(each) else []


def _numbers(pattern: str, *paths: str) -> list[int]:
    return [int(number) for path in paths for number in re.findall(pattern, _read(path), re.MULTILINE)]


def _read(path: str) -> str:
    try:
        with open(os.path.join(ROOT, path), encoding="ascii", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
