import pytest

from tests.support.plant import Plant
from tests.support.server import Server


@pytest.fixture(scope="module")
def own_server(new_database, tmp_path_factory):
    """For a module that adds endpoints, or damages the books."""
    options = ("--allow-network", "127.0.0.1/32", "--timezone", "Etc/GMT+8")
    with Server(new_database(), tmp_path_factory.mktemp("own"), *options) as running:
        yield running


@pytest.fixture
def own_plant(own_server):
    return Plant(own_server)
