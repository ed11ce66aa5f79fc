"""One-suite projects whose generated script is run as a user or a runner would."""

import json
import os
import subprocess
import time
from pathlib import Path

from tests.helpers import Repo

SCRIPT = ".github/ci-gen/scripts/a.sh"


class Suite(Repo):
    def define(self, *steps, host=None, **keys):
        hosts = {"here": {"labels": "x", **(host or {})}, "builder": {"labels": "y"}}
        spec = {"host": "here", "paths": "a", "steps": list(steps)} | {k.replace("_", "-"): v for k, v in keys.items()}
        self.results = self.root.parent / "results"
        return self.specs(json.dumps({"hosts": hosts}), a=json.dumps(spec, ensure_ascii=False)).generate()

    def record(self, suite="a"):
        records = [json.loads(path.read_text()) for path in self.results.glob("*/record.json")]
        return max((r for r in records if r["suite"] == suite), key=lambda record: record["started"])

    def job(self, *args, build=False, **options):
        """Run the job and return its record, with what it printed under `output`."""
        command = [".github/ci-gen/ci-job", "a-build"] if build else [SCRIPT]
        done = self.run(*command, *args, "--results", self.results, status=None, **options)
        record = self.record("a-build" if build else "a")
        assert (done.returncode == 0) == (record["state"] == "passed"), done.stdout + done.stderr
        return record | {"output": done.stdout}

    def start(self, *args, env=None):
        argv = [SCRIPT, *args, "--results", self.results]
        return subprocess.Popen(argv, cwd=self.root, env=self.environment(env), stdout=subprocess.DEVNULL)

    def tool(self, name, body):
        """A stand-in program; returns the environment that finds it."""
        (self.write({f"bin/{name}": f"#!/bin/bash\n{body}\n"}).root / "bin" / name).chmod(0o755)
        return {"PATH": f"{self.root}/bin:{os.environ['PATH']}"}


def wait_for(condition, seconds=30):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)


def alive(pids):
    """Those of the process ids that still run."""

    def runs(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    return list(filter(runs, pids))


# A child, a daemon in a session of its own, and one that ignores polite signals. Each notes its id in $PIDS.
FAMILY = """\
sleep 300 & echo $! >> "$PIDS"
(setsid sleep 300 & echo $! >> "$PIDS")
(trap '' TERM INT; exec sleep 300) & echo $! >> "$PIDS"
echo last words; echo $$ >> "$PIDS"
wait
"""
