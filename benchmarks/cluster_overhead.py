"""Time 100 trivial jobs through `ci-run` against one direct bulk submission of `true`. Exits 1 above 1.2 times.

python -m benchmarks.cluster_overhead [slurm] [htcondor]

It starts the tests' own one-node schedulers, so it needs root and `.ci/install`.
"""

import argparse
import sys
import time
from statistics import median

from tests.tools.cluster import Site, running, states, suite
from tests.tools.schedulers import HTCondor, Slurm

GOAL = 1.2
SCHEDULERS = {"slurm": Slurm, "htcondor": HTCondor}
SUBMIT_FILE = """\
executable = /bin/true
should_transfer_files = YES
output = direct-$(Process).out
log = direct.log
queue {jobs}
"""


def direct(site: Site, jobs: int) -> None:
    if site.backend == "slurm":
        site.run("sbatch", f"--array=1-{jobs}", f"--chdir={site.marks}", "--wrap=true")
    else:
        site.run("condor_submit", f"initialdir={site.marks}", "-", input=SUBMIT_FILE.format(jobs=jobs))
    while site.cluster.queue():
        time.sleep(0.25)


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
        seconds: dict[object, list[float]] = {direct: [], through_ci_run: []}
        with running(SCHEDULERS[name]) as cluster:
            site = Site(cluster).project(trivial=suite("true", matrix={"n": list(range(args.jobs))}))
            site.commit()
            for way in [direct, through_ci_run] * args.runs:
                start = time.perf_counter()
                way(site, args.jobs)
                seconds[way].append(time.perf_counter() - start)
        theirs, ours = (" ".join(f"{value:.1f}" for value in values) for values in seconds.values())
        ratios.append(median(seconds[through_ci_run]) / median(seconds[direct]))
        print(f"{name}, {args.jobs} jobs: direct {theirs} s, ci-run {ours} s, ratio of medians {ratios[-1]:.2f}")
    return int(max(ratios) > GOAL)


if __name__ == "__main__":
    sys.exit(main())
