"""Real container engines, each with a store of its own and no network, and images that hold next to nothing.

podman      run by root
rootless    podman, run by an ordinary user
docker      docker's client, run by an ordinary user, with root's podman as its daemon
apptainer   run by an ordinary user
"""

import os
import pwd
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import pytest

from tests.tools.system import SYSTEM_PATH, merged, program

USER = "daemon"
IMAGES = {"bare": ["bash"], "tools": ["bash", "chown", "env", "mkdir", "setsid", "sleep", "stat", "git"]}
DOCKER_OPTIONS = ["--network=none", "--ulimit=nofile=1024", "--ulimit=nproc=4096"]  # as in PODMAN_CONF
PODMAN_CONF = """
[containers]
netns = "none"
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "{0}/tmp"
"""
STORAGE_CONF = """
[storage]
driver = "vfs"
graphroot = "{0}/store"
rootless_storage_path = "{0}/store"
runroot = "{0}/run"
"""


class Engine:
    def __init__(self, kind, folder):
        self.kind, self.folder = kind, folder
        self.account = pwd.getpwnam("root" if kind == "podman" else USER)
        self.name = "podman" if kind == "rootless" else kind
        self.options = DOCKER_OPTIONS if kind == "docker" else []
        path = program(self.name, self.name)
        self.env = {
            "PATH": f"{path.parent}:{SYSTEM_PATH}",
            "HOME": str(folder),
            "XDG_RUNTIME_DIR": str(folder),
            "CI_CONTAINER_ENGINE": self.name,
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
            "DOCKER_HOST": f"unix://{folder}/docker.sock",
        }

    def image(self, name):
        """The value of `image` for a key of IMAGES."""
        if self.kind == "apptainer":
            return str(self.folder / ("tools.sif" if name == "tools" else name))
        return f"localhost/{name}:1"

    def running(self):
        command = ["instance", "list"] if self.kind == "apptainer" else ["ps", "--all", "--format={{.Names}}"]
        return re.findall(r"^ci-gen-\w+", merged([self.name, *command], check=True).stdout, re.MULTILINE)

    @contextmanager
    def as_runner(self):
        """Be the runner's user, in its environment."""
        groups = os.getgroups()
        with (
            mock.patch.dict(os.environ, self.env, clear=True),
            mock.patch.object(tempfile, "tempdir", self.env["HOME"]),
        ):
            before = os.getcwd()
            os.chdir(self.folder)
            os.setgroups([])
            os.setresgid(self.account.pw_gid, self.account.pw_gid, 0)
            os.setresuid(self.account.pw_uid, self.account.pw_uid, 0)
            try:
                yield
            finally:
                os.setresuid(0, 0, 0)
                os.setresgid(0, 0, 0)
                os.setgroups(groups)
                os.chdir(before)

    def set_up(self, cleanup):
        (self.folder / "containers.conf").write_text(PODMAN_CONF.format(self.folder))
        (self.folder / "storage.conf").write_text(STORAGE_CONF.format(self.folder))
        os.chown(self.folder, self.account.pw_uid, self.account.pw_gid)
        for name, programs in IMAGES.items():
            fill(self.folder / name, programs)
        if self.kind == "apptainer":  # one image stays a folder, and the other becomes a file
            with self.as_runner():
                merged(["apptainer", "build", self.image("tools"), "tools"], check=True)
            return
        program("runc")
        podman = [program("podman")]
        user = {"user": USER, "group": self.account.pw_gid, "extra_groups": []} if self.kind == "rootless" else {}
        place = {"env": self.env, "cwd": self.folder, **user}
        changes = ["ENTRYPOINT=/absent", "USER=1234", "ENV=PATH=/usr/bin", "ENV=OF_IMAGE=yes", "ENV=UNWANTED=yes"]
        for name in IMAGES:
            subprocess.run(["tar", "-C", name, "-cf", f"{name}.tar", "."], cwd=self.folder, check=True)
            options = [f"--change={change}" for change in changes]
            done = merged([*podman, "import", *options, f"{name}.tar", self.image(name)], **place)
            assert done.returncode == 0, done.stdout
        cleanup.callback(merged, [*podman, "system", "migrate"], **place)  # ends a rootless podman's pause process
        cleanup.callback(merged, [*podman, "rm", "--all", "--force", "--time=0"], **place)
        if self.kind == "docker":
            service = [program("unshare"), "--net", *podman, "system", "service", "--time=0", self.env["DOCKER_HOST"]]
            daemon = cleanup.enter_context(subprocess.Popen(service, **place))
            cleanup.callback(daemon.terminate)
            while not (self.folder / "docker.sock").exists():
                assert daemon.poll() is None
                time.sleep(0.02)
            shutil.chown(self.folder / "docker.sock", USER)


def fill(root, programs):
    """A root folder with these programs and their libraries, and no /etc/passwd."""
    for name in "tmp", "dev", "etc", "opt", "proc", "sys", "var/tmp", "usr/bin", "usr/lib", "usr/lib64":
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    for name in "bin", "lib", "lib64":
        (root / name).symlink_to(f"usr/{name}")
    (root / "usr/bin/sh").symlink_to("bash")
    for name in programs:
        path = shutil.copy(shutil.which(name, path=SYSTEM_PATH), root / "usr/bin")
        for library in re.findall(r"/\S+", merged(["ldd", path]).stdout):
            copy = root / "usr" / library.removeprefix("/usr").lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)


@pytest.fixture(scope="session", params=["podman", "rootless", "docker", "apptainer"])
def engine(request):
    if os.getuid():
        pytest.skip("needs root, to run container engines as two users")
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ci-gen-engine-")))
        made = Engine(request.param, folder)
        made.set_up(cleanup)
        yield made
