from contextlib import ExitStack

import pytest

from tests.delivery.kingdee_double import KingdeeDouble
from tests.delivery.sites import KingdeeSite, Site, hurried_server


@pytest.fixture
def kingdee():
    with KingdeeDouble() as double:
        yield double


@pytest.fixture(scope="session")
def hurried(new_database, tmp_path_factory):
    with hurried_server(new_database(), tmp_path_factory.mktemp("hurried")) as server:
        yield server
        assert server.stop() == 0
        assert server.verify().returncode == 0
        faults = ("courier_failed", "dispatcher_failed", "delivery_crashed")
        assert [entry for fault in faults for entry in server.logged(fault)] == []


@pytest.fixture
def site(hurried):
    with Site(hurried) as site:
        yield site


@pytest.fixture
def kingdee_site(hurried):
    """Call it for a plant with a Kingdee of its own."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(KingdeeSite(hurried, **options))
