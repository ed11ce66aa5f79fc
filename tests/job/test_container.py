"""A job's container: real engines for all but GPUs and registries, which get a stand-in."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from ci_gen.runtime.job import gpus
from ci_gen.runtime.job.container import Container, Unavailable, find_engine
from tests.tools.machine import Machine
from tests.tools.system import merged

SECRET = 'it\'s a $(secret)\n"on" two lines\\ \udcff\n'


def run(argv):
    return subprocess.run(argv, stdin=subprocess.DEVNULL).returncode


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Job:
    def __init__(self, engine, image):
        folder = Path(tempfile.mkdtemp())
        self.root, self.scratch = folder / "my project=1", folder / "scratch"
        self.scratch.mkdir(0o700)
        mounts, scratch = [str(self.root)], str(self.scratch)
        self.container = Container(find_engine(), engine.image(image), mounts, gpus.Pool(), [], scratch, engine.options)

    def line(self, script, **env):
        return self.container.command(["bash", "-ec", script], str(self.root), env)

    def output(self, script, **env):
        done = merged(self.line(script, **env), errors="surrogateescape")
        assert done.returncode == 0, done.stdout
        return done.stdout

    def owners(self):
        return {path.lstat().st_uid for path in self.root.rglob("*")}


@contextmanager
def started(engine, image):
    with engine.as_runner():
        job = Job(engine, image)
        job.container.start(run)
        try:
            yield job
        finally:
            job.container.stop()
        assert (engine.running(), list(job.scratch.iterdir())) == ([], [])


def reader(fifo):
    """Opens a new pipe. Once a process has written to it, it ends only when that process does."""
    os.mkfifo(fifo)
    return os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)


def hear(pipe):
    try:
        return os.read(pipe, 1)
    except BlockingIOError:
        return None


class TestRealEngines:
    def test_steps_in_an_image_that_has_only_bash(self, engine):
        with started(engine, "bare") as job:
            os.environ["OF_HOST"] = "yes"
            line = job.line('printf %s "$TOKEN" >token; echo 1 >/tmp/kept; echo 2 >~/kept; exit 42', TOKEN=SECRET)
            assert "secret" not in " ".join(line)
            assert {path.stat().st_mode & 0o777 for path in job.scratch.glob("*/command-*")} == {0o600}
            assert run(line) == 42
            assert (job.root / "token").read_bytes() == os.fsencode(SECRET)
            assert job.owners() == {os.getuid()}
            show = 'echo "$PWD|$(</tmp/kept)$(<~/kept)|${TOKEN-}${OF_HOST-}${UNWANTED-}|${CUDA_VISIBLE_DEVICES-all}"'
            assert job.output(show, UNWANTED=None) == f"{job.root}|12||\n"
            assert run(job.container.command(["absent"], "/", {})) == 127

    def test_root_may_change_the_image_and_the_runner_gets_the_files(self, engine):
        with started(engine, "tools") as job:
            if engine.kind != "apptainer":
                job.output("echo installed >/opt/package")
                assert job.output('echo "$EUID $(</opt/package) $OF_IMAGE"') == "0 installed yes\n"
            blocks, size = job.output("umask 77; mkdir out; : >out/a; stat -fc '%b %S' /dev/shm").split()
            assert int(blocks) * int(size) > 2**29
            job.container.reclaim()
            assert job.owners() == {os.getuid()}
            if engine.kind == "docker":
                job.output(": >out/b; chown 77 out/b")
        assert job.owners() == {engine.account.pw_uid}

    def test_a_kill_ends_one_commands_whole_tree(self, engine):
        with started(engine, "tools") as job:
            pipes = {name: reader(job.root / name) for name in "ab"}
            script = "(setsid env -i bash -c 'trap \"\" TERM; exec >{0}; echo; exec sleep 300' &); sleep 300"
            lines = {name: job.line(script.format(name)) for name in pipes}
            clients = {name: subprocess.Popen(line) for name, line in lines.items()}
            until(lambda: hear(pipes["a"]))
            until(lambda: hear(pipes["b"]))
            job.container.kill(lines["a"])
            assert (hear(pipes["a"]), hear(pipes["b"])) == (b"", None)
            assert clients["a"].wait(60) != 0
            late = job.line(": >ran")
            job.container.kill(late)
            assert run(late) != 0
        until(lambda: hear(pipes["b"]) == b"")
        assert clients["b"].wait(60) != 0

    def test_it_ends_when_the_runtime_is_killed(self, engine):
        with engine.as_runner():
            job = Job(engine, "tools")
            runtime = os.fork()
            if not runtime:
                try:
                    job.container.start(run)
                    job.output("mkdir out; (trap '' TERM; sleep 300) >/dev/null 2>&1 &")
                finally:
                    os.kill(os.getpid(), signal.SIGKILL)
            os.waitpid(runtime, 0)
            until(lambda: not engine.running())
            assert job.owners() == {os.getuid()}

    def test_many_commands_at_once(self, engine):
        with started(engine, "bare") as job:
            clients = [subprocess.Popen(job.line('exit "$STATUS"', STATUS=str(status))) for status in range(6)]
            assert [client.wait(60) for client in clients] == list(range(6))

    def test_an_image_that_cannot_be_had(self, engine):
        with engine.as_runner():
            with pytest.raises(Unavailable, match="absent"):
                Job(engine, "absent").container.start(run)
            assert engine.running() == []


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.delenv("CI_CONTAINER_ENGINE", raising=False)
    made = Machine(tmp_path, monkeypatch)
    made.program("bash", 'exec /bin/bash "$@"')
    return made


def pretend(machine, name, pool, lease, opens, pull=0, **more):
    """Start a container through a stand-in, in which the files `opens` open. Returns it and the host's commands."""
    commands = []

    def record(argv):
        commands.append(argv)
        if argv[-1].endswith("/look"):
            Path(argv[-1]).write_text("\n".join(["runner", *opens]))
        return pull if argv[1] == "pull" else 0

    machine.program(name, "exit 0")
    container = Container(name, "example.invalid/image:1", [], pool, lease, str(machine.root), **more)
    container.start(record)
    container.stop()
    return container, [word for command in commands for word in command]


class TestStandIns:
    @pytest.mark.parametrize(
        ("name", "option"),
        [("docker", '--gpus="device=GPU-c,GPU-b"'), ("podman", "--device=nvidia.com/gpu=GPU-b"), ("apptainer", "--nv")],
    )
    def test_nvidia(self, machine, name, option):
        machine.nvidia(*(f"GPU {index}: A (UUID: GPU-{letter})" for index, letter in enumerate("abc")))
        pool = gpus.find_pool(None)
        lease, nodes = pool.devices[:0:-1], [f"/dev/nvidia{minor}" for minor in range(3)]
        container, words = pretend(machine, name, pool, lease, nodes[1:])
        assert option in words
        assert container.visible(lease[:1])[gpus.CUDA] == "1"
        container, _ = pretend(machine, name, pool, lease, nodes)  # as under --privileged
        assert container.visible(lease[:1])[gpus.CUDA] == "GPU-c"
        with pytest.raises(Unavailable, match="did not pass the leased GPUs"):
            pretend(machine, name, pool, lease, [])
        assert option not in pretend(machine, name, pool, [], [])[1]

    @pytest.mark.parametrize("name", ["docker", "podman", "apptainer"])
    def test_amd(self, machine, name):
        machine.amd(4)
        pool = gpus.find_pool(None)
        lease, nodes = pool.devices[2:], [device.node for device in pool.devices]
        container, words = pretend(machine, name, pool, lease, nodes[2:], host_devices=["/dev/nul?", "/proc/version"])
        passed = [word.rpartition("=")[2] for word in words if word.startswith(("--device", "--mount"))]
        assert [path for path in passed if path.startswith(("/dev/", "/proc/"))] == [
            "/dev/null",
            *nodes[2:],
            "/dev/kfd",
        ]
        assert [container.visible(lease[1:])[variable] for variable in (gpus.ROCR, gpus.HIP)] == ["1", "0"]
        assert pretend(machine, name, pool, lease, nodes)[0].visible(lease[1:])[gpus.ROCR] == "3"

    @pytest.mark.parametrize(("hierarchy", "given", "inside"), [("FLAT", "3", "1"), ("COMPOSITE", "1.1", "0.1")])
    def test_intel(self, machine, monkeypatch, hierarchy, given, inside):
        machine.intel({"0000:29:00.0": 2, "0000:3a:00.0": 2})
        monkeypatch.setenv(gpus.INTEL_HIERARCHY, hierarchy)
        monkeypatch.setenv(gpus.LEVEL_ZERO, given)
        pool = gpus.find_pool(None)
        container, words = pretend(machine, "docker", pool, pool.devices, ["/dev/dri/renderD129"])
        assert [word for word in words if word.startswith("--device")] == ["--device=/dev/dri/renderD129"]
        assert container.visible(pool.devices)[gpus.LEVEL_ZERO] == inside

    def test_a_failed_pull_leaves_the_local_copy_and_no_lease_leaves_no_gpu(self, machine):
        _, words = pretend(machine, "docker", gpus.Pool(), [], [], pull=1)
        assert {"pull", "run", "--env=NVIDIA_VISIBLE_DEVICES=void"} <= set(words)

    def test_the_first_engine_that_works(self, machine, monkeypatch):
        machine.program("docker", "echo permission denied >&2; exit 1")
        with pytest.raises(Unavailable, match=r"docker does not work \(permission denied\); podman is not on PATH"):
            find_engine()
        machine.program("apptainer", "exit 0")
        assert find_engine() == "apptainer"
        for chosen, message in ("docker", "permission denied"), ("lxc", "set it to docker, podman or apptainer"):
            monkeypatch.setenv("CI_CONTAINER_ENGINE", chosen)
            with pytest.raises(Unavailable, match=message):
                find_engine()


def test_an_engine_that_waits_for_its_daemon_to_be_gone_is_not_kept_waiting(tmp_path):
    code = """
import subprocess
import sys
from ci_gen.runtime.job.process import Supervisor
supervisor = Supervisor()
subprocess.run("sleep 600 >/dev/null 2>&1 & echo $! >pid", shell=True)
with supervisor.reaping():
    subprocess.run('read pid <pid; kill -9 "$pid"; while kill -0 "$pid"; do sleep 0.01; done', shell=True, timeout=60)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0
