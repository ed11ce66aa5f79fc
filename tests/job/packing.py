"""A plain host for the engine behind `tests`, and a way to run it there."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ci_gen.runtime.job import definition, testing


class Host:
    def __init__(self, root, scratch, env):
        self.root = self.cwd = str(root)
        self.scratch = scratch
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        self.env = {**inherited, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", **env}

    def start(self, argv, env, output, cwd=""):
        env = {name: value for name, value in {**self.env, **env}.items() if value is not None}
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        return subprocess.Popen(argv, cwd=cwd or self.cwd, env=env, start_new_session=True, **streams)

    def kill(self, process):
        for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(pid) == process.pid:
                    os.kill(pid, signal.SIGKILL)
        process.wait()

    def script(self, commands):
        return ["bash", "-euo", "pipefail", "-c", commands]

    def gpu_env(self, devices):
        return {"CUDA_VISIBLE_DEVICES": ",".join(device.id for device in devices)}


class Ran:
    def __init__(self, outcome, log):
        self.tests, self.reasons, self.stopped, self.seconds = outcome
        self.log = log
        self.counts = self.tests.passed, self.tests.failed, self.tests.skipped

    def __repr__(self):
        return f"{self.reasons}\n{self.log[-6000:]}"


def run(root, kind, arguments="", each='eval "$CI_TEST"', env=(), limit_s=60, **options):
    """The other keywords are fields of the step's `tests`, or of the request."""
    fields = {name: options.pop(name) for name in definition.TestSource._fields if name in options}
    log = bytearray()
    with tempfile.TemporaryDirectory() as scratch:
        host = Host(root, scratch, dict(env))
        request = {
            "source": definition.TestSource(kind, arguments, **{"parallel": 2, **fields}),
            "each": ["bash", "-c", each],
            "write": log.extend,
            "hide": lambda text: text,
            "cancelled": lambda: False,
            "history": f"{root}/history/step.json",
            "deadline": time.monotonic() + limit_s,
            **options,
        }
        return Ran(testing.run(host, testing.Request(**request)), log.decode(errors="replace"))
