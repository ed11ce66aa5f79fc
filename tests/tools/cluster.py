"""A batch scheduler on this machine, and an ordinary user who submits to it."""

import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
import time
import tomllib
from abc import ABC, abstractmethod
from contextlib import contextmanager
from pathlib import Path

import pytest

from ci_gen.runtime.core.cells import job_folder
from tests.helpers import Repo
from tests.tools.system import SYSTEM_PATH, installed, loopback_only, merged, program

CHECKOUT = Path(__file__).resolve().parents[2]
USER = "daemon"  # HTCondor refuses root, and every Debian has this account

# Steps for a `Site`'s jobs, and the start of a wrapper that lets trial submissions through.
MARK = 'echo ran >> "$MARKS/$CI_COMPONENT${MATRIX_N-}"'
HELD_UP = f"echo waiting; {MARK}; until [[ -e $MARKS/go ]]; do sleep 0.1; done"
TRIAL = '[[ $* == *--wrap=* || $* == *-dry-run* ]] && { real "$@"; exit; }\n'


class Cluster(ABC):
    """One node with 4 CPUs, 4096 MB and 2 fake GPUs, in a loopback-only network namespace and a folder of its own.

    `workdir` belongs to the submitting user, who cannot read pytest's `tmp_path`. It and the queue last for the
    session, so make a new folder in it for each test, and `hand_over` what the test writes there.
    """

    stop_signal = signal.SIGTERM

    def __init__(self, folder, enter):
        self.folder = folder
        self.workdir = folder / "work"
        self.enter = enter
        self.daemons = {}
        self.env = {
            "PATH": f"{folder}/bin:{SYSTEM_PATH}",
            "HOME": str(folder / "home"),
            "USER": USER,
            "LOGNAME": USER,
            "LANG": "C.UTF-8",
        }

    @abstractmethod
    def start(self):
        """Configure and launch the daemons, and wait until jobs can run."""

    @abstractmethod
    def restart(self):
        """Restart the daemon that holds the queue, keeping its jobs, and wait until it answers."""

    @abstractmethod
    def queue(self):
        """The ids of the jobs that have not finished, as text."""

    @abstractmethod
    def cancel_all(self):
        """Ask the scheduler to remove every job."""

    def popen(self, argv, *, env=None, cwd=None, **options):
        """Like subprocess.Popen, as the user and in text mode. Signals reach the command itself.

        `env` adds to `self.env`, whose PATH has the scheduler's tools and this project's commands, as they were when
        the fixture started. `cwd` is `workdir` by default.
        """
        return subprocess.Popen(self._command(argv), **self._options(env, cwd) | options)

    def run(self, argv, *, env=None, cwd=None, **options):
        """Like `popen`, for subprocess.run. Output is captured unless it is sent elsewhere."""
        defaults = {"timeout": 300, "capture_output": not {"stdout", "stderr"} & options.keys()}
        return subprocess.run(self._command(argv), **self._options(env, cwd) | defaults | options)

    def hand_over(self, path):
        """Make the user the owner of a file or tree, and return it. From then on, run git in it through `run`."""
        subprocess.run(["chown", "-R", f"{USER}:", path], check=True)
        return path

    def clear(self):
        """Remove every job, and wait until the queue is empty."""
        self.cancel_all()
        self.wait_until(lambda: not self.queue(), "the queue to empty")

    def launch(self, name, argv, user=USER):
        """Start a daemon that stays in the foreground."""
        with open(self.folder / "log" / f"{name}.out", "a") as log:
            self.daemons[name] = subprocess.Popen(
                self._command(argv, user, "--pdeathsig", self.stop_signal.name),  # never outlive the tests
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._options(None, self.folder),
            )

    def stop(self, name):
        daemon = self.daemons.pop(name)
        daemon.send_signal(self.stop_signal)
        try:
            daemon.wait(30)
        except subprocess.TimeoutExpired:
            os.killpg(daemon.pid, signal.SIGKILL)
            daemon.wait()

    def wait_until(self, condition, what, seconds=90):
        """Poll a condition. Fails with the end of each log if time runs out or a daemon dies."""
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline or any(daemon.poll() is not None for daemon in self.daemons.values()):
                logs = merged(["tail", "-n", "15", *filter(Path.is_file, self.folder.glob("log/*"))])
                pytest.fail(f"gave up waiting for {what}\n{logs.stdout}")
            time.sleep(0.1)

    def _command(self, argv, user=USER, *options):
        account = pwd.getpwnam(user)
        identity = [f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"]
        return [*self.enter, program("setpriv"), *identity, *options, "--", *argv]

    def _options(self, env, cwd):
        return {"env": self.env | (env or {}), "cwd": cwd or self.workdir, "text": True}


class Site(Repo):
    """A project that the cluster's user owns and runs commands in. Its jobs can leave marks in `$MARKS`."""

    def __init__(self, cluster, name="repo"):
        self.cluster, self.backend = cluster, type(cluster).__name__.lower()
        self.home = Path(tempfile.mkdtemp(dir=cluster.workdir))
        self.results, self.marks = self.home / "results", self.home / "marks"
        self.marks.mkdir()
        (self.home / "bin").mkdir()
        self.env = {"PATH": f"{self.home}/bin:{cluster.env['PATH']}", "GIT_CONFIG_GLOBAL": os.devnull}
        super().__init__(self.home / name)

    def project(self, hosts="", **components):
        """The host `cpu`, and more hosts as `name: {...}, ...`."""
        project = f"hosts: {{cpu: {{labels: self-hosted, env: {{MARKS: {self.marks}}}}}, {hosts}}}"
        return self.specs(project, **components)

    def git(self, *args):
        return self.run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *args).stdout.strip()

    def run(self, *argv, status=0, env=None, **options):
        self.cluster.hand_over(self.home)
        done = self.cluster.run(argv, env=self.env | (env or {}), cwd=self.root, **{"timeout": 120} | options)
        assert "Traceback" not in done.stderr, done.stderr
        reasons = re.findall(r'"(?:reason|tail)": "(.+)"', done.stdout) or done.stdout[-4000:]
        assert status in (None, done.returncode), f"exit {done.returncode}\n{reasons}\n{done.stderr}"
        return done

    def command(self, *args):
        return ["ci-run", "--backend", self.backend, "--results", self.results, "--format", "json", *args]

    def ci_run(self, *args, **options):
        """The jobs of a whole run, by id."""
        return by_id(self.run(*self.command(*args), **options).stdout)

    def start(self, *argv, env=None):
        self.cluster.hand_over(self.home)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return self.cluster.popen(argv, env=self.env | (env or {}), cwd=self.root, **pipes)

    def wait_for(self, *marks):
        self.cluster.wait_until(lambda: all((self.marks / name).exists() for name in marks), f"the marks {marks}")

    def record(self, job):
        return json.loads((self.results / job_folder(job) / "record.json").read_text())

    def log(self, job):
        return "".join(path.read_text() for path in sorted((self.results / job_folder(job)).glob("*.log")))

    def wrap(self, tool, script):
        """Put a bash script in front of a tool, which it can call as `real`."""
        real = shutil.which(tool, path=self.cluster.env["PATH"])
        write_program(
            self.home / "bin" / tool, f'#!/bin/bash\nMARKS={self.marks}\nreal() {{ {real} "$@"; }}\n{script}\n'
        )


def suite(run, **keys):
    return json.dumps({"host": "cpu", "paths": "src/**", "steps": [{"name": "work", "run": run}], **keys})


def marks(site):
    """How often each job has run."""
    return {path.name: path.read_text().count("ran") for path in site.marks.iterdir() if path.name != "go"}


def states(jobs):
    return {name: job["state"] for name, job in jobs.items()}


def by_id(output):
    return {job["id"]: job for job in json.loads(output)["jobs"]}


def install_project(folder):
    """Put this project's commands in folder/bin, for a user who can read neither the checkout nor its Python."""
    python = installed("dependencies/bin/python")
    subprocess.run([python, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    (libraries,) = python.parents[1].glob("lib/*/site-packages")
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(f"{libraries}\n")
    shutil.copytree(CHECKOUT / "ci_gen", packages / "ci_gen", ignore=shutil.ignore_patterns("__pycache__"))
    for name, entry in tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["scripts"].items():
        module, function = entry.split(":")
        source = f"#!{folder}/venv/bin/python\nimport sys, {module}\nsys.exit({module}.{function}())\n"
        write_program(folder / "bin" / name, source)


def write_program(path, source):
    path.write_text(source)
    path.chmod(0o755)


@contextmanager
def running(kind):
    """Start a cluster of the given class; afterwards remove its jobs, its daemons and its folder."""
    with loopback_only() as enter, tempfile.TemporaryDirectory(prefix="ci-gen-", dir="/tmp") as name:
        cluster = kind(Path(name), enter)
        cluster.folder.chmod(0o755)
        for part in ("bin", "home", "log", "work"):
            (cluster.folder / part).mkdir()
        install_project(cluster.folder)
        for part in cluster.folder.iterdir():
            cluster.hand_over(part)
        try:
            cluster.start()
            yield cluster
            cluster.clear()
        finally:
            for daemon in reversed(list(cluster.daemons)):
                cluster.stop(daemon)
