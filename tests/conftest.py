"""Fixtures for every test."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tests.helpers import Repo, example

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.tools"]

# Under nohup, the programs that tests hang up on would ignore it. A handler, unlike SIG_IGN, is not inherited.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="session")
def shared():
    """The folder of outside test data, beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the test data in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def plain_environment():
    """Tests behave the same in Actions, on a GPU host and under any git configuration."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("GITHUB_", "GIT_", "RUNNER_", "MATRIX_")) or name.endswith("_VISIBLE_DEVICES"):
                patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_NAME", "test")
            patch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
        yield


@pytest.fixture(autouse=True)
def private_folders(tmp_path_factory, monkeypatch):
    """No test shares results, caches or GPU locks with another, or with the machine."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
    monkeypatch.setenv("CI_GPU_LOCKS", str(folder / "locks"))


@pytest.fixture(scope="session")
def generated_example(tmp_path_factory, plain_environment):
    """A copy of the example with its generated files, for tests that only read it."""
    return example(tmp_path_factory.mktemp("example") / "counters")


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")
