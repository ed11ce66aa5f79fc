"""Find this machine's GPUs and lease them, across all jobs and runners, by lock file."""

from __future__ import annotations

import contextlib
import fcntl
import glob
import os
import re
import subprocess
from typing import NamedTuple

LOCKS = "/tmp/ci-gen-gpus"  # not $TMPDIR, which differs between runners; CI_GPU_LOCKS overrides it
VARIABLES = {
    "nvidia": ("CUDA_VISIBLE_DEVICES",),
    "amd": ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    "intel": ("ZE_AFFINITY_MASK",),
}
DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")
_NONE = re.compile(r"|-\d+|10000|none|void|nodevfiles", re.IGNORECASE)  # what people, HTCondor and Slurm set for none


class Pool(NamedTuple):
    devices: dict[str, str]  # id -> lock name, which is the UUID where known: ids differ between containers
    source: str  # where it came from, in words
    inherited: bool = False


def find_pool(vendor: str | None) -> Pool:
    uuids = _nvidia() if vendor in (None, "nvidia") else {}
    for variable in VARIABLES[vendor] if vendor else DEVICE_VARIABLES:
        if variable in os.environ:
            ids = []
            for device in map(str.strip, os.environ[variable].split(",")):
                if _NONE.fullmatch(device) or (uuids and device.isdigit() and device not in uuids):
                    break  # as CUDA does
                ids.append(device)
            outer = os.environ.get("ROCR_VISIBLE_DEVICES", "").split(",")
            if variable.startswith("HIP") and outer != [""]:  # HIP counts within what ROCr shows
                ids = [outer[int(i)] if i.isdigit() and int(i) < len(outer) else i for i in ids]
            locks = {i: uuids.get(i) or next((u for u in uuids.values() if u.startswith(i)), i) for i in ids}
            return Pool(locks, f"{variable}={os.environ[variable]}", inherited=True)
    if uuids or vendor == "nvidia":
        return Pool(uuids, "nvidia-smi -L")
    if vendor == "intel":
        vendors = [_read(path) for path in glob.glob("/sys/class/drm/renderD*/device/vendor")]
        number, source = vendors.count("0x8086") * os.path.isdir("/dev/dri"), "/dev/dri"
    else:
        nodes = [_read(path) for path in glob.glob("/sys/class/kfd/kfd/topology/nodes/*/properties")]
        number = sum(bool(re.search(r"simd_count [1-9]", node)) for node in nodes) * os.path.exists("/dev/kfd")
        source = "/dev/kfd" if vendor else "nvidia-smi -L and /dev/kfd"
    return Pool({str(index): str(index) for index in range(number)}, source)


def try_lease(pool: Pool, wanted: int) -> dict[str, int]:
    """`wanted` free devices by id, or none at all. Each is ours until its descriptor closes, as it does on a kill."""
    folder = os.environ.get("CI_GPU_LOCKS") or LOCKS
    mask = os.umask(0)  # other users' runners share the locks
    try:
        os.makedirs(folder, mode=0o1777, exist_ok=True)
        held = {}
        for device, name in pool.devices.items():
            path = os.path.join(folder, re.sub(r"[^\w.-]", "_", name) + ".lock")
            # Linux refuses O_CREAT on another user's file in a sticky folder, even if it exists.
            with contextlib.suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o666))
            lock = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(lock)
                continue
            held[device] = lock
            if len(held) == wanted:
                return held
    finally:
        os.umask(mask)
    for lock in held.values():
        os.close(lock)
    return {}


def environment(pool: Pool, devices: list[str]) -> dict[str, str]:
    listed = ",".join(devices)
    env = dict.fromkeys(DEVICE_VARIABLES, listed)
    env["HIP_VISIBLE_DEVICES"] = ",".join(map(str, range(len(devices))))  # HIP counts within what ROCr shows
    if not pool.inherited:
        env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # nvidia-smi's order
    return env


def _nvidia() -> dict[str, str]:
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=30).stdout.decode(errors="replace")
    except (OSError, subprocess.TimeoutExpired):
        return {}
    return {
        index: uuid or index for index, uuid in re.findall(r"^GPU (\d+):(?:.*UUID: ([\w-]+))?", listing, re.MULTILINE)
    }


def _read(path: str) -> str:
    with contextlib.suppress(OSError), open(path, encoding="ascii") as file:
        return file.read().strip()
    return ""
