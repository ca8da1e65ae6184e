"""Calling a running server from the command line."""

import time
from collections.abc import Mapping
from http.client import HTTPException
from socket import gaierror
from typing import IO, Any
from urllib.error import HTTPError, URLError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from msgspec import DecodeError, json

from stockpost.cli.options import fail

_WAITS = (0.5, 1, 2, 4, 8)
_BUSY = (429, 502, 503, 504)
_TIMEOUT = 900


class Refused(Exception):
    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.problem = problem


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would hand the token to whoever it names."""

    def redirect_request(self, *arguments: Any, **named: Any) -> None:
        return None


class Client:
    def __init__(self, url: str, token: str) -> None:
        if not url.startswith(("http://", "https://")):
            fail("--url must begin with http:// or https://.", 2)
        if not (token.strip().isascii() and token.strip().isprintable()):
            fail("--token is not a token from `stockpost key create`.", 2)
        self._url = url.rstrip("/")
        self._authorization = f"Bearer {token.strip()}"
        self._reached = False  # a server that was there may come back; one that never was is a wrong URL
        self._opener = build_opener(_NoRedirects)

    def call(
        self, method: str, path: str, body: bytes | IO[bytes] | None = None, headers: Mapping[str, str] = {}
    ) -> bytes:
        """Resends while the server is away or busy, so the request must be safe to repeat."""
        for wait in (*_WAITS, None):
            if body is not None and not isinstance(body, bytes):
                body.seek(0)
            request = Request(self._url + path, body, {"Authorization": self._authorization, **headers}, method=method)
            try:
                with self._opener.open(request, timeout=_TIMEOUT) as response:
                    answer: bytes = response.read()
                    self._reached = True
                    return answer
            except HTTPError as error:
                if wait is None or error.code not in _BUSY:
                    raise Refused(_problem(error)) from None
            except (OSError, HTTPException) as error:
                never_reached = isinstance(error, URLError) and isinstance(
                    error.reason, ConnectionRefusedError | gaierror
                )
                if wait is None or (never_reached and not self._reached):
                    fail(f"cannot reach {self._url}: {getattr(error, 'reason', error)}")
            time.sleep(wait)
        raise AssertionError("the last attempt returns or raises")

    def get(self, path: str) -> Any:
        return json.decode(self.call("GET", path))


def _problem(error: HTTPError) -> dict[str, Any]:
    try:
        problem = json.decode(error.read(), type=dict[str, Any])
    except DecodeError:
        problem = {}
    return {"detail": f"The server answered {error.code} {error.reason}.", "code": None, "errors": [], **problem}
