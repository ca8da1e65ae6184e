import pytest

from tests.delivery.kingdee_double import KingdeeDouble


@pytest.fixture
def kingdee():
    with KingdeeDouble() as double:
        yield double
