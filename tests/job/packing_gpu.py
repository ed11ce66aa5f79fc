"""A stand-in for GPUs with limited memory: an nvidia-smi, and a way for tests to allocate from it.

Each allocation is a file in $FAKE_GPU named for its process, and lasts no longer than the process.
"""

import contextlib
import fcntl
import os
import sys
import time

TOTAL_MB = 16000


def allocations(folder):
    for name in os.listdir(folder):
        with contextlib.suppress(ValueError, FileNotFoundError, ProcessLookupError):
            pid, gpu, megabytes = map(int, name.split("-"))
            with open(f"/proc/{pid}/stat") as stat:
                if stat.read().rpartition(")")[2].split()[0] != "Z":
                    yield pid, gpu, megabytes


@contextlib.contextmanager
def allocate(megabytes, device=0):
    folder, gpu = os.environ["FAKE_GPU"], int(os.environ["CUDA_VISIBLE_DEVICES"].split(",")[device])
    path = f"{folder}/{os.getpid()}-{gpu}-{megabytes}"
    with open(f"{folder}/lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if megabytes + sum(size for _, where, size in allocations(folder) if where == gpu) > TOTAL_MB:
            raise RuntimeError(f"CUDA out of memory. Tried to allocate {megabytes} MiB")
        open(path, "w").close()
    try:
        yield
    finally:
        os.unlink(path)


def nvidia_smi(query, *options):
    kind, _, fields = query.partition("=")
    while True:
        held = list(allocations(os.environ["FAKE_GPU"]))
        by_process = {}
        for pid, gpu, size in held:
            pid += int(os.environ.get("FAKE_PID_SHIFT", 0))  # as the host's ids look from a container
            by_process[pid, gpu] = by_process.get((pid, gpu), 0) + size
        rows = [{"gpu_uuid": f"GPU-{gpu}", "pid": pid, "used_memory": size} for (pid, gpu), size in by_process.items()]
        if kind == "--query-gpu":
            rows = []
            for gpu in range(4):
                used = sum(size for _, where, size in held if where == gpu)
                facts = {"memory.used": used, "memory.total": TOTAL_MB, "utilization.gpu": 100 if used else 0}
                rows.append({"uuid": f"GPU-{gpu}", "index": gpu, "name": "Stand-in", **facts})
        for row in rows:
            print(", ".join(str(row[field]) for field in fields.split(",")), flush=True)
        time.sleep(int(options[-1]) / 1000)


def install(folder):
    """Make the stand-in in a new folder, and give the variables that put it in place."""
    os.makedirs(f"{folder}/memory")
    for name, words in (("nvidia-smi", ""), ("use-gpu", "use")):
        with open(f"{folder}/{name}", "w") as file:
            file.write(f'#!/bin/sh\nexec "{sys.executable}" -IS "{__file__}" {words} "$@"\n')
        os.chmod(f"{folder}/{name}", 0o755)
    return {"FAKE_GPU": f"{folder}/memory", "PATH": f"{folder}:{os.environ['PATH']}"}


if __name__ == "__main__":
    if sys.argv[1] == "use":  # use-gpu MEGABYTES SECONDS
        with allocate(int(sys.argv[2])):
            time.sleep(float(sys.argv[3]))
    else:
        nvidia_smi(*sys.argv[1:])
