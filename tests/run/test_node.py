"""The script that starts a job on a cluster's node, run by itself."""

import pytest

from ci_gen.run.scheduler import Demand
from tests.helpers import CHECKOUT


@pytest.mark.parametrize(("gpus", "seen"), [(0, ""), (1, "CUDA1")])
def test_a_slots_gpu_is_only_for_a_job_that_asked(repo, gpus, seen):
    """HTCondor reuses a slot that has a GPU for a job that wants none."""
    job = f"gpus={gpus} tree=. job=a handover=h keep= runner_files=()"
    repo.write({"env": "", "in/job": job, "home/ci-job": "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])"})
    done = repo.run("bash", CHECKOUT / "ci_gen/run/node.sh", env={"CUDA_VISIBLE_DEVICES": "CUDA1"})
    assert done.stdout == seen + "\n"


@pytest.mark.parametrize(
    ("option", "wants"),
    [
        ("--gres=gpu:a100:1", True),
        ("--gpus-per-node 2", True),
        ("-G2", True),
        ("Request_GPUs = 1", True),
        ("--partition=gpu", False),
        ("gpus_minimum_capability = 9.0", False),
    ],
)
def test_site_options_can_ask_for_gpus(option, wants):
    assert Demand(0, None, None, None, 1, (), (option,)).wants_gpus == wants
