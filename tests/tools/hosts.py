"""What a test host has: an old Python, a module system, ccache and NVIDIA's sanitizer."""

import os
import subprocess

import pytest

from tests.tools.system import SYSTEM_PATH, installed, merged, program


@pytest.fixture(scope="session")
def python39():
    """The path of a Python 3.9 without this project or its libraries."""
    python = program("python3.9", "python39")
    if merged([python, "--version"]).returncode:  # such as a pyenv shim with nothing behind it
        pytest.skip(f"needs Python 3.9, and {python} does not run; run .ci/install")
    return python


@pytest.fixture(scope="session")
def ccache():
    """The path of ccache."""
    return program("ccache")


@pytest.fixture(scope="session")
def compute_sanitizer():
    """The path of NVIDIA's compute-sanitizer. It runs without a GPU, but fails a program that never uses one."""
    return program("compute-sanitizer", "sanitizer")


@pytest.fixture
def lmod(tmp_path_factory):
    """The whole environment of a login shell with Lmod, as a dict. Set MODULEPATH in it to add modules.

    It exports the `module` function, MODULESHOME, LMOD_CMD and BASH_ENV. Lmod is also in its usual place on the
    system, so a test of a service's bare environment can ask for this fixture and ignore the dict.
    """
    return after_sourcing(installed("/usr/share/lmod/lmod/init/profile"), tmp_path_factory.mktemp("home"))


@pytest.fixture
def environment_modules(tmp_path_factory):
    """Like `lmod`, for Environment Modules. It exports the `module` function, MODULESHOME and MODULES_CMD."""
    return after_sourcing(installed("environment-modules/init/bash"), tmp_path_factory.mktemp("home"))


def after_sourcing(script, home):
    start = {"PATH": SYSTEM_PATH, "HOME": str(home), "LOGNAME": "test", "LANG": "C.UTF-8"}
    output = subprocess.check_output(["bash", "-c", '. "$0"; env -0', script], env=start)
    return dict(entry.split("=", 1) for entry in os.fsdecode(output).split("\0") if entry)
