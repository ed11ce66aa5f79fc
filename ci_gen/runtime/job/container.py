"""Run a job's commands in one container, through docker, podman or apptainer. The runtime stays on the host."""

from __future__ import annotations

import contextlib
import csv
import glob
import io
import itertools
import os
import re
import resource
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence

from . import gpus

PATIENCE_S = 30  # for an engine's answer
CHOWN_S = 600

_KINDS = {"docker": "docker", "podman": "podman", "apptainer": "apptainer", "singularity": "apptainer"}
_GPU_FILE = re.compile(r"/dev/(dri(/.*)?|kfd|nvidia(\d+|ctl|-.*))")
_APPTAINER_IMAGE = re.compile(r"\w+://|(docker|oci)-(archive|daemon):|[./]|.*\.sif$")

# The scripts run in the container, where there may be no program but bash.

# The first process of docker's or podman's container. It ends when the runtime closes the pipe, as it does on a kill.
_HOLD = """
folder=$1 owner=$2; shift 2
finish() {
  (($$ == 1)) && kill -KILL -1
  for file in "$folder"/command-*; do [[ -f $file ]] && : >"$file"; done
  (($#)) || return
  if [[ -O $folder ]]; then owner=$EUID; else chown -hR --from=0 "$owner" "$@"; fi
  chown -hR "${owner%:*}" "$@"  # also what tar unpacked under other users' numbers
}
[[ -p $folder/alive ]] || exit
trap 'finish "$@"' EXIT
trap exit TERM
exec 3<>"$folder/alive" 4<"$folder/alive" 3>&-
read -ru 4
"""

# Prints whose the new files would be, and then the GPUs' device files that can be opened.
_LOOK = """
if [[ -O $1 ]]; then echo runner; elif ((EUID == 0)) && type -P chown >/dev/null; then echo root; else echo stranger; fi
for node in /dev/dri/renderD* /dev/nvidia[0-9]* /dev/dxg; do : 2>/dev/null <"$node" && echo "$node"; done
exit 0
"""

# Each command's number becomes its limit on file locks. Linux does not enforce that limit, shows it to all, and hands
# it down through setsid and `env -i`, so it marks every process that the command starts.
_ENTER = 'ulimit -Sx "$1" && source "$2/command-$1"'
_KILL = """
for ((round = 0; round < 80; round++)); do
  found=()
  for file in /proc/[0-9]*/limits; do
    read -rd "" limits <"$file"
    [[ $limits == *" $1 "* ]] && found+=("${file//[^0-9]/}")
    limits=
  done
  ((${#found[@]})) || break
  ((round == 0)) && kill -TERM "${found[@]}"
  ((round >= 40)) && kill -KILL "${found[@]}"
  read -rt 0.05 <>"$2/alive"
done
"""


class Unavailable(Exception):
    """This machine cannot run the job's image. The message names the cause and the remedy."""


def find_engine() -> str:
    chosen = os.environ.get("CI_CONTAINER_ENGINE")
    if chosen and os.path.basename(chosen) not in _KINDS:
        raise Unavailable(f"CI_CONTAINER_ENGINE is {chosen!r}: set it to docker, podman or apptainer")
    faults = []
    for engine in [chosen] if chosen else ["docker", "podman", "apptainer"]:
        if not shutil.which(engine):
            faults.append(f"{engine} is not on PATH")
            continue
        fault = _attempt([engine, "version" if _KINDS[os.path.basename(engine)] == "apptainer" else "info"])
        if not fault:
            return engine
        faults.append(f"{engine} does not work ({fault})")
    remedy = "mend that, or change CI_CONTAINER_ENGINE" if chosen else "install one, and let the runner's user use it"
    raise Unavailable(f"needs a container engine, but {'; '.join(faults)}: {remedy}")


class Container:
    def __init__(
        self,
        engine: str,
        image: str,
        mounts: Sequence[str],
        pool: gpus.Pool,
        devices: Sequence[gpus.Device],
        scratch: str,
        options: Sequence[str] = (),
        host_devices: Sequence[str] = (),
    ) -> None:
        """`options` go to the engine's start command. `host_devices` are globs of other devices to pass in."""
        self.engine, self.image, self.options = engine, image, options
        self.pool, self.devices, self.host_devices = pool, devices, host_devices
        self.kind = _KINDS[os.path.basename(engine)]
        self.mounts = sorted({os.path.abspath(path) for path in (*mounts, scratch)})
        self.name = f"ci-gen-{os.urandom(8).hex()}"
        self.folder = os.path.join(os.path.abspath(scratch), self.name)
        self.home = os.path.join(self.folder, "home")
        self._numbers = itertools.count(10**15 + int.from_bytes(os.urandom(6), "big"))
        self._runner = f"{os.getuid()}:{os.getgid()}"
        self._files_go_to = "runner"  # as _LOOK prints it
        self._gpu_files: list[str] = []  # those that open inside
        self._cleanup = contextlib.ExitStack()

    def start(self, run: Callable[[list[str]], int]) -> None:
        """Pull the image and start the container. `run` runs a command on the host, and returns its exit status."""
        if self.image.startswith("-"):
            raise Unavailable(f"{self.image!r} is not the name of an image: correct `image`")
        try:
            alive = self._make_folder()
            if self.kind == "apptainer":
                self._start_instance(run, alive)
            else:
                self._start_container(run, alive)
            self._look(run)
        except BaseException:
            self.stop()
            raise

    def command(self, argv: Sequence[str], cwd: str, env: Mapping[str, str | None]) -> list[str]:
        """The host's command line that runs `argv` inside. `env` changes the image's variables, and None unsets one."""
        lines = [f"cd -- {shlex.quote(cwd)} || exit"]
        for name, value in {"HOME": self.home, **self.visible(self.devices), **env}.items():
            if name.isascii() and name.isidentifier():  # bash can set no others
                lines.append(f"unset -v {name}" if value is None else f"export {name}={shlex.quote(value)}")
        lines.append(f"exec -- {shlex.join(argv)}\n")
        number = str(next(self._numbers))
        with open(os.open(self._command_file(number), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(os.fsencode("\n".join(lines)))
        return self._bash(_ENTER, number, self.folder, as_runner=self._files_go_to == "stranger")

    def kill(self, argv: Sequence[str]) -> None:
        """End all that a line from `command` started: SIGTERM, then SIGKILL after two seconds."""
        number = argv[-2]
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._command_file(number))  # in case it has yet to start
        _attempt(self._bash(_KILL, number, self.folder))

    def visible(self, devices: Sequence[gpus.Device]) -> dict[str, str | None]:
        """The variables that show a program inside these of the leased devices, and no others."""
        return gpus.environment_inside(self.pool, self.devices, devices, self._gpu_files)

    def reclaim(self) -> None:
        """After a step: give the runner's user what root made in the mounts, so that the runtime can change it."""
        if self._files_go_to == "root":
            chown = 'chown -hR --from=0 "$@" || chown -hR "$@"'  # BusyBox has no --from
            _attempt(self._bash(chown, self._runner, *self._own_mounts()), CHOWN_S)

    def stop(self) -> None:
        """End every process inside, hand back the files, and remove the container. It may be called at any time."""
        self._cleanup.close()

    def stop_command(self) -> list[str]:
        """Ends the container at once. It also ends by itself when the runtime dies."""
        if self.kind == "apptainer":
            return [self.engine, "instance", "stop", "--force", self.name]
        return [self.engine, "rm", "--force", "--volumes", self.name]

    def _make_folder(self) -> str:
        for path in self.mounts:
            if not os.path.exists(path):
                os.makedirs(path, exist_ok=True)
        os.mkdir(self.folder, 0o700)
        self._cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
        os.mkdir(self.home)
        with open(os.path.join(self.home, ".gitconfig"), "w", encoding="utf-8") as file:
            file.write("[safe]\n\tdirectory = *\n")  # or root's git refuses the runner's checkout
        alive = os.path.join(self.folder, "alive")
        os.mkfifo(alive, 0o600)
        return alive

    def _start_container(self, run: Callable[[list[str]], int], alive: str) -> None:
        pulled = not self.image.startswith("localhost/") and run([self.engine, "pull", "--quiet", self.image]) == 0
        if not pulled and _attempt([self.engine, "image", "inspect", self.image]):
            remedy = f"check its name, or run `{self.kind} login` as the runner's user"
            raise Unavailable(f"{self.kind} cannot get the image {self.image}: {remedy}")
        half_of_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        start = [self.engine, "run", "--detach", "--rm", "--pull=never", "--name", self.name]
        start += ["--user=0:0", "--userns=host", "--security-opt=label=disable"]  # so that it can use the mounts
        start += [f"--shm-size={half_of_memory}", "--pids-limit=-1"]
        if self.kind == "docker":  # its daemon has a limit of its own, which is too low for NCCL
            start.append(f"--ulimit=memlock={resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]}")
        start += [*map(_bind, self.mounts), *self._device_options(), *self.options, "--entrypoint=bash", self.image]
        self._cleanup.callback(_attempt, self.stop_command())
        self._cleanup.callback(_attempt, [self.engine, "wait", self.name], CHOWN_S)
        self._cleanup.callback(os.close, os.open(alive, os.O_RDWR))
        if run([*start, "-pc", _HOLD, "ci-gen", self.folder, self._runner, *self._own_mounts()]):
            raise self._did_not_start()

    def _start_instance(self, run: Callable[[list[str]], int], alive: str) -> None:
        image = self.image if _APPTAINER_IMAGE.match(self.image) else f"docker://{self.image}"
        start = [self.engine, "instance", "start", "--containall", "--no-eval"]
        start += ["--home", self.home, "--workdir", self.folder, *map(_bind, self.mounts)]
        # An instance needs a start script. A plain folder has none, and an image's own may start a server.
        script = os.path.join(self.folder, "startscript")
        with open(os.open(script, os.O_WRONLY | os.O_CREAT, 0o700), "w", encoding="utf-8") as file:
            file.write("#!/bin/sh\n")
        start.append(_bind(script, "/.singularity.d/startscript"))
        if not os.access("/dev/fuse", os.R_OK | os.W_OK):  # which an ordinary user needs to mount an image
            start += ["--unsquash", "--tmpdir", self.folder]
        if self._nvidia_ids():
            start.append("--nv")
        start += map(_bind, self._device_files())
        # An instance has no first process of ours, so one on the host waits for the pipe to close.
        writer = os.open(alive, os.O_RDWR)
        with open(alive, "rb") as reader:
            watch = ["bash", "-pc", 'read -r; exec "$@" &>/dev/null', "ci-gen", *self.stop_command()]
            quiet = subprocess.DEVNULL
            watchdog = subprocess.Popen(watch, stdin=reader, stdout=quiet, stderr=quiet, start_new_session=True)
        self._cleanup.callback(watchdog.wait)
        self._cleanup.callback(watchdog.kill)
        self._cleanup.callback(os.close, writer)
        self._cleanup.callback(_attempt, self.stop_command())
        if run([*start, *self.options, image, self.name]):
            raise self._did_not_start()

    def _look(self, run: Callable[[list[str]], int]) -> None:
        answer = os.path.join(self.folder, "look")
        with open(answer, "w+", encoding="utf-8") as file:
            if run(self._bash(f'exec >"$2" || exit{_LOOK}', self.folder, answer)):
                raise self._did_not_start()
            self._files_go_to, *self._gpu_files = file.read().split()
        lacks_node = any(device.node and device.node not in self._gpu_files for device in self.devices)
        lacks_nvidia = self._nvidia_ids() and all(path.startswith("/dev/dri/") for path in self._gpu_files)
        if lacks_node or lacks_nvidia:
            remedy = "set up the NVIDIA Container Toolkit" if lacks_nvidia else "let the container's user open /dev/dri"
            raise Unavailable(f"{self.kind} did not pass the leased GPUs into the container: {remedy}")

    def _did_not_start(self) -> Unavailable:
        remedy = "check `container-options`, and that the image has bash"
        return Unavailable(f"{self.kind} could not start {self.image}: {remedy}")

    def _nvidia_ids(self) -> list[str]:
        if self.pool.vendor == "nvidia" and self.pool.listing:
            return [device.uuid or device.id for device in self.devices]
        return []

    def _device_files(self) -> list[str]:
        """The host's devices that the job needs. Of the GPUs, only the leased ones, whatever a glob matches."""
        named = [os.path.normpath(path) for pattern in self.host_devices for path in sorted(glob.glob(pattern))]
        files = [path for path in named if path.startswith("/dev/") and not _GPU_FILE.fullmatch(path)]
        nodes = [device.node for device in self.devices if device.node]
        if nodes and self.pool.vendor == "amd":
            nodes.append("/dev/kfd")
        return list(dict.fromkeys(files + nodes))

    def _device_options(self) -> list[str]:
        ids, files = self._nvidia_ids(), self._device_files()
        options = [f"--device={path}" for path in files]
        # CUDA's images set this variable to `all`, which NVIDIA's runtime would obey.
        if ids and self.kind == "docker":
            options += [f'--gpus="device={",".join(ids)}"', f"--env={gpus.CONTAINER}={','.join(ids)}"]
        else:
            options += [*(f"--device=nvidia.com/gpu={name}" for name in ids), f"--env={gpus.CONTAINER}=void"]
        if files and self.kind == "podman":
            options.append("--group-add=keep-groups")
        elif files:
            options += [f"--group-add={group}" for group in os.getgroups()]
        return options

    def _own_mounts(self) -> list[str]:
        """Where files go back to the runner's user. Not in another's folder, and root needs none handed back."""
        if os.getuid() == 0:
            return []
        return [path for path in self.mounts if os.path.exists(path) and os.stat(path).st_uid == os.getuid()]

    def _command_file(self, number: str) -> str:
        return os.path.join(self.folder, f"command-{number}")

    def _bash(self, script: str, *arguments: str, as_runner: bool = False) -> list[str]:
        if self.kind == "apptainer":
            enter = ["--quiet", "exec", "--cleanenv", "--no-eval", "--pwd=/", f"instance://{self.name}"]
        elif as_runner:
            enter = ["exec", f"--user={self._runner}", self.name]
        else:
            enter = ["exec", self.name]
        return [self.engine, *enter, "bash", "-pc", script, "ci-gen", *arguments]  # -p: read no $BASH_ENV


def read_only(path: str) -> str:
    return f"{_bind(path)},ro"


def _bind(path: str, inside: str = "") -> str:
    """All three engines read this option as a line of CSV."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(["type=bind", f"source={path}", f"destination={inside or path}"])
    return f"--mount={line.getvalue()}"


def _attempt(argv: list[str], limit_s: float = PATIENCE_S) -> str:
    """Run a command of the engine's. Returns what went wrong, if anything."""
    with tempfile.TemporaryFile() as errors:
        try:
            quiet = subprocess.DEVNULL
            done = subprocess.run(
                argv, stdin=quiet, stdout=quiet, stderr=errors, timeout=limit_s, start_new_session=True
            )
        except subprocess.TimeoutExpired:
            return f"no answer in {limit_s} s"
        except OSError as error:
            return str(error)
        if done.returncode == 0:
            return ""
        errors.seek(0)
        return " ".join(errors.read().decode(errors="replace").split())[:300] or f"exit status {done.returncode}"
