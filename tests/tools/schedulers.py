"""A real Slurm and a real HTCondor. See `Cluster` for what their fixtures give."""

import os
import shlex
import signal
import stat

import pytest

from tests.tools.cluster import USER, Cluster, Site, running, write_program
from tests.tools.system import installed, program


@pytest.fixture(scope="session")
def slurm():
    """A `Cluster` without sacct: node n1, with the features linux and sm90, in partition ci (60 minutes at most).

    Memory is scheduled but not enforced. A job that asks for none gets 256 MB for each CPU.
    """
    with running(Slurm) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def htcondor():
    """A `Cluster` whose machine has the GPUs CUDA0 and CUDA1 and advertises CiLabels = "linux,gpu,sm90"."""
    with running(HTCondor) as cluster:
        yield cluster


@pytest.fixture(params=["slurm", "htcondor"])
def site(request):
    """A `Site` on each scheduler. The test must leave the queue empty."""
    cluster = request.getfixturevalue(request.param)
    yield Site(cluster)
    left = cluster.queue()
    cluster.clear()
    assert not left


def only_on(scheduler):
    """For a test whose `site` is on one scheduler."""
    return pytest.mark.parametrize("site", [scheduler], indirect=True)


def write_settings(path, **settings):
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


class Slurm(Cluster):
    def start(self):
        folder = self.folder
        self.env["SLURM_CONF"] = str(folder / "slurm.conf")
        hardware = "CPUs=4 RealMemory=4096 Gres=gpu:2 Features=linux,sm90"
        write_settings(
            folder / "slurm.conf",
            ClusterName="test",
            SlurmctldHost="localhost(127.0.0.1)",
            CommunicationParameters="NoCtldInAddrAny,NoInAddrAny",
            AuthInfo=f"socket={folder}/munge.socket",
            StateSaveLocation=folder / "state",
            SlurmdSpoolDir=folder / "spool",
            SlurmctldPidFile=folder / "slurmctld.pid",
            SlurmdPidFile=folder / "slurmd.pid",
            MailProg="/bin/true",
            ProctrackType="proctrack/linuxproc",  # no cgroups
            SelectType="select/cons_tres",
            SelectTypeParameters="CR_Core_Memory",
            DefMemPerCPU=256,
            SchedulerParameters="batch_sched_delay=0,sched_interval=1",
            KillWait=2,
            SlurmdParameters="config_overrides",  # claim more hardware than there is
            GresTypes="gpu",
            NodeName=f"n1 NodeHostname=localhost NodeAddr=127.0.0.1 {hardware}",
            PartitionName="ci Nodes=n1 Default=YES MaxTime=60",
        )
        write_settings(folder / "gres.conf", Name=f"gpu File={folder}/gpu[0-1]")
        for name in ("gpu0", "gpu1"):
            os.mknod(folder / name, stat.S_IFCHR | 0o666, os.stat(os.devnull).st_rdev)
        for name in ("state", "spool"):
            (folder / name).mkdir()
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self.launch("munged", [program("munged"), "--foreground", f"--socket={folder}/munge.socket", *files], "root")
        self.wait_until((folder / "munge.socket").exists, "munged")
        self._start_controller()
        self.start_node()

    def start_node(self):
        self.launch("slurmd", [program("slurmd"), "-D", "-N", "n1"], "root")
        self.wait_until(lambda: self.run(["sinfo", "--noheader", "--format=%t"]).stdout == "idle\n", "Slurm's node")

    def restart(self):
        self.stop("slurmctld")
        self._start_controller()

    def queue(self):
        return self.run(["squeue", "--noheader", "--array", "--format=%i"], check=True).stdout.split()

    def cancel_all(self):
        self.run(["scancel", f"--user={USER}"])

    def _start_controller(self):
        self.launch("slurmctld", [program("slurmctld"), "-D"], "root")
        self.wait_until(lambda: "is UP" in self.run([program("scontrol"), "ping"]).stdout, "slurmctld")


class HTCondor(Cluster):
    stop_signal = signal.SIGQUIT  # a fast shutdown

    def start(self):
        folder = self.folder
        self.env["CONDOR_CONFIG"] = str(folder / "condor_config")
        release = installed("htcondor/usr/sbin/condor_master").parents[1]
        self._wrap_programs(release)
        for name in ("spool", "execute", "lock"):
            (folder / name).mkdir()
            self.hand_over(folder / name)
        write_settings(
            folder / "condor_config",
            RELEASE_DIR=release,
            LOCAL_DIR=folder,
            **dict.fromkeys(["BIN", "SBIN", "LIBEXEC"], folder / "bin"),
            **dict.fromkeys(["LOCK", "RUN", "LOCAL_DISK_LOCK_DIR"], folder / "lock"),
            DAEMON_LIST="MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD",
            # Loopback only, and no reports to anyone.
            **dict.fromkeys(["CONDOR_HOST", "NETWORK_INTERFACE"], "127.0.0.1"),
            **dict.fromkeys(["BIND_ALL_INTERFACES", "ENABLE_IPV6", "USE_SHARED_PORT"], False),
            **dict.fromkeys(["CONDOR_DEVELOPERS", "CONDOR_DEVELOPERS_COLLECTOR"], "NONE"),
            MAIL="/bin/true",
            SEC_DEFAULT_AUTHENTICATION="REQUIRED",
            SEC_DEFAULT_AUTHENTICATION_METHODS="FS",
            **{f"ALLOW_{level}": f"{USER}@*" for level in ("READ", "WRITE", "DAEMON", "NEGOTIATOR", "ADMINISTRATOR")},
            # Neither probe nor tune the real machine.
            **dict.fromkeys(["ENABLE_KERNEL_TUNING", "RUNBENCHMARKS"], False),
            **dict.fromkeys(["BASE_CGROUP", "STARTD_DETECT_GPUS", "DOCKER", "SINGULARITY"], ""),
            # React in seconds, where a real pool takes minutes.
            **dict.fromkeys(["NEGOTIATOR_CYCLE_DELAY", "NEGOTIATOR_MIN_INTERVAL", "SCHEDD_MIN_INTERVAL"], 1),
            **dict.fromkeys(["NEGOTIATOR_INTERVAL", "SCHEDD_INTERVAL", "UPDATE_INTERVAL"], 2),
            PERIODIC_EXPR_INTERVAL=1,
            MASTER_BACKOFF_CONSTANT=1,
            NUM_CPUS=4,
            MEMORY=4096,
            MACHINE_RESOURCE_GPUs="CUDA0, CUDA1",
            CiLabels='"linux,gpu,sm90"',
            STARTD_ATTRS="CiLabels",
        )
        self.launch("condor_master", ["condor_master", "-foreground"])
        self.wait_until(lambda: self.run(["condor_status", "-af", "Name"]).stdout, "HTCondor's machine")
        self.wait_until(self._schedd_started, "the schedd")

    def restart(self):
        before = self._schedd_started()
        self.run(["condor_restart", "-fast", "-daemon", "schedd"], check=True)
        self.wait_until(lambda: self._schedd_started() not in ("", before), "a new schedd")

    def queue(self):
        listing = self.run(["condor_q", "-allusers", "-af", "ClusterId", "ProcId"], check=True).stdout
        return [line.replace(" ", ".") for line in listing.splitlines()]

    def cancel_all(self):
        self.run(["condor_rm", "-all"])

    def _schedd_started(self):
        """When the schedd started, or "" if it does not answer."""
        started = self.run(["condor_status", "-schedd", "-af", "DaemonStartTime"]).stdout
        return started if self.run(["condor_q"]).returncode == 0 else ""

    def _wrap_programs(self, release):
        """The programs are Debian 13's, so each starts through that release's loader and libraries."""
        (loader,) = release.glob("lib/*-linux-gnu/ld-linux*")
        libraries = ":".join(f"{base}:{base}/condor" for base in (loader.parent, release / "lib"))
        for place in ("bin", "sbin", "libexec/condor"):
            for path in filter(os.path.isfile, (release / place).glob("condor_*")):
                with path.open("rb") as file:
                    if file.read(4) == b"\x7fELF":
                        command = shlex.join([str(loader), "--library-path", libraries, str(path)])
                        write_program(self.folder / "bin" / path.name, f'#!/bin/sh\nexec {command} "$@"\n')
