import pytest

from tests.job.jobs import Suite


@pytest.fixture
def suite(tmp_path):
    return Suite(tmp_path / "my project")
