"""Every test that uses one of these fixtures runs on SQLite and on PostgreSQL."""

import pytest

from tests.support import postgres
from tests.support.plant import Plant
from tests.support.server import Server
from tests.support.waiting import require


@pytest.fixture(scope="session")
def cluster():
    require(postgres.binaries(), "PostgreSQL")
    with postgres.Cluster() as running:
        yield running


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def new_database(request, tmp_path_factory):
    """Call it for the location of an empty database."""
    if request.param == "postgresql":
        return request.getfixturevalue("cluster").create_database
    return lambda: str(tmp_path_factory.mktemp("db") / "stockpost.db")


@pytest.fixture(scope="session")
def server(new_database, tmp_path_factory):
    """One server for all tests that do not stop it. Whatever they do, the books must still verify."""
    options = ("--eof-wait", 1, "--allow-network", "127.0.0.1/32", "--timezone", "Asia/Shanghai")
    with Server(new_database(), tmp_path_factory.mktemp("server"), *options) as running:
        yield running
        assert running.stop() == 0
        verified = running.verify()
        assert verified.returncode == 0, verified.stdout + verified.stderr


@pytest.fixture
def plant(server):
    return Plant(server)
