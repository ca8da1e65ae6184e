"""Each limit of the contract, just within it and just past it, on a server with little memory and time."""

import json
import resource
import socket

import pytest

from tests.operations.common import LONG, adjusting, adjustment
from tests.support.server import Server
from tests.support.waiting import eventually

MIB = 2**20
MEMORY = 1024 * MIB
CPU_SECONDS = 600 if LONG else 90
long_form = pytest.mark.skipif(not LONG, reason="only in the long form: STOCKPOST_KILLS=100")


@pytest.fixture(scope="module")
def server(new_database, tmp_path_factory):
    with Server(new_database(), tmp_path_factory.mktemp("limits")) as running:
        resource.prlimit(running.process.pid, resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.prlimit(running.process.pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        yield running
        assert running.stop() == 0
        assert not running.logged("internal_error")


def outcome(response):
    return response.status_code, response.json().get("code")


POSTED, TOO_LARGE, INVALID = (200, None), (413, "too_large"), (400, "invalid_message")


def test_a_message_may_be_16_mib(plant):
    body = json.dumps(adjustment(plant)).encode()
    assert outcome(plant.erp.message("stock.adjust", body.ljust(16 * MIB))) == POSTED
    assert outcome(plant.erp.message("stock.adjust", body.ljust(16 * MIB + 1))) == TOO_LARGE
    chunked = plant.erp.post("/v1/messages/stock.adjust", content=iter([body.ljust(16 * MIB), b" "]))
    assert outcome(chunked) == TOO_LARGE
    eof = b'<EOF YantraMessageGroupID="G"/>'
    assert outcome(plant.erp.post("/v1/sterling", content=eof.ljust(16 * MIB + 1))) == TOO_LARGE


@pytest.mark.parametrize("value", [b"0", b"[]", b"0.1"])
def test_16_mib_of_tiny_values_fit_in_memory_even_when_resent(plant, value):
    head = json.dumps(adjustment(plant)).encode()[:-1] + b', "metadata": ['
    body = head + b",".join([value] * ((16 * MIB - 1000) // (len(value) + 1))) + b"]}"
    first = outcome(plant.erp.message("stock.adjust", body, "one"))
    assert first in (POSTED, TOO_LARGE)
    assert outcome(plant.erp.message("stock.adjust", body + b" ", "one")) == first


def test_a_message_may_have_50_000_lines(plant):
    for count, expected in ((50_000, POSTED), (50_001, TOO_LARGE)):
        assert outcome(plant.erp.message("stock.adjust", adjustment(plant, lines=[plant.line(1)] * count))) == expected
    assert plant.on_hand() == "50000"
    assert len(plant.erp.message("stock.adjust", adjustment(plant, lines=[{}] * 50_000)).json()["errors"]) == 50_000


def test_a_message_may_be_32_levels_deep(plant):
    head = json.dumps(adjustment(plant)).encode()[:-1] + b', "metadata": '
    for depth, expected in ((32, POSTED), (33, TOO_LARGE), (4_000_000, TOO_LARGE)):
        body = head + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"
        assert outcome(plant.erp.message("stock.adjust", body)) == expected
        line = b'{"type": "stock.adjust", "key": "%d", "body": %s}' % (depth, body)
        assert plant.erp.post("/v1/messages", content=line).json().get("code") == expected[1]


def test_an_ndjson_request_may_be_64_mib(plant):
    lines = b"".join(adjusting(plant, f"k{number}").ljust(MIB - 1) + b"\n" for number in range(64))
    assert outcome(plant.erp.post("/v1/messages", content=iter([lines, b"\n"]))) == TOO_LARGE
    assert plant.on_hand() == "0"
    assert plant.erp.post("/v1/messages", content=lines).status_code == 200
    assert plant.on_hand() == "64"


def test_a_code_or_a_key_may_have_255_characters(plant):
    assert outcome(plant.erp.message("part.upsert", {"number": "塑" * 255}, "k" * 255)) == POSTED
    assert outcome(plant.erp.message("part.upsert", {"number": "塑" * 256})) == INVALID
    assert outcome(plant.erp.message("part.upsert", {"number": "P"}, "k" * 256)) == (400, "key_required")


def test_a_quantity_and_a_balance_stay_below_a_million_million(plant):
    for quantity in ("1000000000000", "1e999999999", "9" * 1_000_000):
        assert outcome(plant.erp.message("stock.adjust", adjustment(plant, quantity))) == INVALID
    plant.put("999999999999.999999")
    assert outcome(plant.erp.message("stock.adjust", adjustment(plant, "0.000001"))) == (409, "balance_too_large")
    assert plant.on_hand() == "999999999999.999999"


def test_a_page_may_have_1000_items(plant):
    assert [plant.admin.get("/v1/parts", params={"limit": size}).status_code for size in (1000, 1001)] == [200, 400]


def test_a_file_past_2_gib_is_refused_before_it_is_sent(server, plant):
    head = f"POST /v1/loads/files HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {plant.erp.token}\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(f"{head}Content-Length: {2 * 2**30 + 1}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_header_cannot_grow_without_end(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\nX-Long: ")
        for _ in range(32):
            connection.sendall(b"x" * MIB)


def upload(plant, rows, size):
    """A stock list of this many rows, padded to this many bytes."""
    heading = b"part,quantity,remark\n"
    width, rest = divmod(size - len(heading), rows)
    row = f"{plant.part},1,".encode()

    def chunks():
        yield heading
        for count, length in ((rest, width + 1), (rows - rest, width)):
            for start in range(0, count, 10_000):
                yield (row.ljust(length - 1, b"x") + b"\n") * min(10_000, count - start)

    options = {"warehouse": plant.warehouse, "scope": "partial", "sum_repeats": "true"}
    return plant.erp.post("/v1/loads/files", params=options, content=chunks(), timeout=600)


@long_form
@pytest.mark.timeout(900)
def test_a_file_may_have_5_million_rows_and_2_gib(plant):
    assert outcome(upload(plant, 5_000_001, 100 * MIB)) == TOO_LARGE
    assert outcome(upload(plant, 5_000_000, 2048 * MIB + 1)) == TOO_LARGE
    assert plant.on_hand() == "0"
    accepted = upload(plant, 5_000_000, 2048 * MIB)
    assert accepted.status_code == 202, accepted.text
    eventually(lambda: plant.on_hand() == "5000000", 120)
