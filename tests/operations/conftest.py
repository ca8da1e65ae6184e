import pytest

from tests.operations.receiver import Receiver
from tests.support import broker as rabbitmq
from tests.support.server import Server
from tests.support.waiting import require


@pytest.fixture(scope="session")
def broker():
    require(rabbitmq.installed(), "RabbitMQ")
    with rabbitmq.Broker() as running:
        yield running


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture(scope="session")
def own_server(new_database, tmp_path_factory):
    """For generated requests, which would litter the server that other tests share."""
    with Server(new_database(), tmp_path_factory.mktemp("fuzzed"), "--eof-wait", 0) as running:
        yield running
        assert running.stop() == 0
        assert not running.logged("internal_error")
        assert running.verify().returncode == 0
