"""Time 100 trivial jobs through `ci-run` against submitting their scripts directly in bulk. Exits 1 above 1.2 times.

python -m benchmarks.cluster_overhead [slurm] [htcondor]

It also times as many jobs that only touch a file, which shows the cost of starting the runtime and keeping records.
It starts the tests' own one-node schedulers, so it needs root and `.ci/install`.
"""

import argparse
import sys
import time
from collections.abc import Callable
from statistics import median

from tests.tools.cluster import Site, running, states, suite
from tests.tools.schedulers import HTCondor, Slurm

GOAL = 1.2
SCHEDULERS = {"slurm": Slurm, "htcondor": HTCondor}
# Each job sends a file back: HTCondor took about a second longer over each job that sent none.
SUBMIT_FILE = """\
executable = /bin/bash
transfer_executable = false
arguments = "-c '{command}'"
environment = "N=$(Process) PATH=/usr/bin:/bin"
should_transfer_files = YES
transfer_input_files = {inputs}
transfer_output_files = out-$(Process)
request_memory = 1024
queue {jobs}
"""


def submit(site: Site, jobs: int, command: str, inputs: str = "") -> None:
    """Run a command that makes out-$N, for each N, and wait for the queue to empty."""
    if site.backend == "slurm":
        site.run("sbatch", f"--array=0-{jobs - 1}", "--output=/dev/null", f"--wrap=N=$SLURM_ARRAY_TASK_ID; {command}")
    else:
        site.run("condor_submit", "-", input=SUBMIT_FILE.format(command=command, inputs=inputs, jobs=jobs))
    end = time.monotonic() + 30 + jobs
    while site.cluster.queue():
        assert time.monotonic() < end, "the jobs are stuck"
        time.sleep(0.25)
    assert len(site.git("clean", "-fd").splitlines()) == jobs


def touch(site: Site, jobs: int) -> None:
    submit(site, jobs, "touch out-$N")


def direct(site: Site, jobs: int) -> None:
    submit(site, jobs, "bash .github/ci-gen/scripts/trivial.sh n=$N --results out-$N", ".github")


def through_ci_run(site: Site, jobs: int) -> None:
    assert list(states(site.ci_run("trivial", timeout=3600)).values()) == ["passed"] * jobs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("schedulers", nargs="*", default=list(SCHEDULERS))
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    ratios = []
    for name in args.schedulers:
        seconds: dict[Callable[[Site, int], None], list[float]] = {touch: [], direct: [], through_ci_run: []}
        with running(SCHEDULERS[name]) as cluster:
            site = Site(cluster).project(trivial=suite("true", matrix={"n": list(range(args.jobs))}))
            site.generate().commit()
            for way in [*seconds] * args.runs:
                start = time.perf_counter()
                way(site, args.jobs)
                seconds[way].append(time.perf_counter() - start)
        ours = median(seconds[through_ci_run])
        ratios.append(ours / median(seconds[direct]))
        for way, values in seconds.items():
            listed = " ".join(f"{value:.1f}" for value in values)
            print(f"{name}, {args.jobs} jobs, {way.__name__}: {listed} s; ci-run takes {ours / median(values):.2f}x")
    return int(max(ratios) > GOAL)


if __name__ == "__main__":
    sys.exit(main())
