"""Answers that have a head and no body, or that end their connection, over a bare socket."""

import json
import socket

import pytest

from tests.posting.steps import count


@pytest.fixture
def connection(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as opened, opened.makefile("rwb", 0) as file:
        yield file


def test_a_client_that_asks_leave_gets_it_and_then_its_whole_answer(plant, connection):
    body = json.dumps(count(plant, 1)).encode()
    headers = f"Authorization: Bearer {plant.erp.token}\r\nIdempotency-Key: k\r\nContent-Length: {len(body)}\r\n"
    headers += "Host: plant\r\nExpect: 100-continue\r\nConnection: close\r\n"
    connection.write(f"POST /v1/messages/stock.adjust HTTP/1.1\r\n{headers}\r\n".encode())
    assert connection.readline() == b"HTTP/1.1 100 Continue\r\n"
    connection.write(body)
    assert json.loads(connection.read().rpartition(b"\r\n\r\n")[2])["status"] == "completed"


@pytest.mark.parametrize("ending", ["keep-alive", "close"])
def test_a_head_alone_is_sent(connection, ending):
    connection.write(f"HEAD /nowhere HTTP/1.1\r\nHost: plant\r\nConnection: {ending}\r\n\r\n".encode())
    assert connection.readline() == b"HTTP/1.1 404 Not Found\r\n"
