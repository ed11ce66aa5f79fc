"""Finding outside tools, and running them away from the network."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("CI_GEN_TOOLS") or "/var/tmp/ci-gen-tools")
SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"


def program(name, package=None):
    """The path of a program: in its package under TOOLS, else on PATH. Skips the test if there is none."""
    folders = [str(TOOLS / package / "bin")] if package else []
    found = shutil.which(name, path=os.pathsep.join([*folders, *os.get_exec_path(), SYSTEM_PATH]))
    if not found:
        pytest.skip(f"needs {name}; run .ci/install")
    return Path(found)


def installed(path):
    """An absolute path, or one under TOOLS. Skips the test if nothing is there."""
    if not (TOOLS / path).exists():
        pytest.skip(f"needs {TOOLS / path}; run .ci/install")
    return TOOLS / path


def merged(argv, **options):
    """Run a command, with its stdout and stderr together as text in `stdout`."""
    return subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", **options)


@contextmanager
def loopback_only():
    """Make a network namespace with loopback alone, and give the command prefix that enters it."""
    ip, nsenter, unshare = program("ip"), program("nsenter"), program("unshare")
    # With no second address, getaddrinfo takes IPv4 to be absent and Slurm cannot resolve its own host.
    script = '"$0" link set lo up && "$0" address add 127.0.0.2/8 dev lo && echo ready && exec cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([unshare, "--net", "sh", "-c", script, ip], text=True, **pipes) as holder:
        answer = holder.stdout.readline().strip()
        if answer != "ready":
            pytest.skip(f"needs root, for a network namespace: {answer}")
        yield [nsenter, f"--net=/proc/{holder.pid}/ns/net"]
