"""The outside collection of inputs that once went wrong. Each script exits 0 when the product is right."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared/faults"
SLOW = {"job-cost-grows", "log-uncapped", "stdout-unread"}  # timed, or large; their kinds have tests of their own


@pytest.mark.parametrize("name", sorted({path.stem for path in FOLDER.glob("*.sh")} - SLOW) or ["absent"])
def test_a_known_fault_stays_mended(repo, shared, ccache, name):
    repo.run("bash", shared / f"faults/{name}.sh")
