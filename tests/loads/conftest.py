from contextlib import closing

import pytest

from tests.loads.site import Site
from tests.support.server import Server


@pytest.fixture
def site(server):
    """The plant's part starts at 100."""
    with closing(Site(server)) as site:
        site.move(100, occurred_at="2020-01-01T00:00:00Z")
        yield site


@pytest.fixture
def own_server(new_database, tmp_path):
    """For tests that stop it."""
    with Server(new_database(), tmp_path, "--eof-wait", 4, "--allow-network", "127.0.0.1/32") as server:
        yield server
