import pytest

from tests.select.github import GitHub
from tests.select.hub import Hub


@pytest.fixture(scope="session")
def hub_template(tmp_path_factory):
    return Hub(tmp_path_factory.mktemp("hub"))


@pytest.fixture
def hub(tmp_path, hub_template):
    return Hub(tmp_path, hub_template)


@pytest.fixture
def github(hub):
    with GitHub(hub).serve() as github:
        yield github
