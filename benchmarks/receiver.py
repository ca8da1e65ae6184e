"""A webhook receiver in a process of its own, cheap enough not to be the limit.

A POST is answered with 204 and noted. A GET takes the notes so far, once there are as many as its path says.
"""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import contextmanager

import httptools
import httpx
import uvloop


@contextmanager
def receiver():
    """Its URL."""
    with subprocess.Popen([sys.executable, "-m", __name__], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


def received(url, count):
    """When each of so many distinct bodies arrived, in seconds since the epoch, and their mean size."""
    notes = httpx.get(f"{url}/{count}", timeout=600, trust_env=False).json()
    assert len(notes["times"]) == notes["distinct"] == count, f"{notes['distinct']} distinct, not {count}"
    return notes["times"], notes["bytes"] / count


class _Connection(asyncio.Protocol):
    times, bodies, asking = [], [], []  # shared by all connections

    def connection_made(self, transport):
        self.transport, self.parser, self.body = transport, httptools.HttpRequestParser(self), b""

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_url(self, url):
        self.url = url

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        if self.parser.get_method() == b"POST":
            self.times.append(time.time())
            self.bodies.append(self.body)
            self.body = b""
            self.transport.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        else:
            self.asking[:] = int(self.url[1:]), self.transport
        if self.asking and len(self.times) >= self.asking[0]:
            notes = {"times": self.times, "distinct": len(set(self.bodies)), "bytes": sum(map(len, self.bodies))}
            answer = json.dumps(notes).encode()
            self.asking[1].write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(answer), answer))
            for notes in (self.times, self.bodies, self.asking):
                notes.clear()


async def _serve():
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve())
