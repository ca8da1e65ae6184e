"""The baseline for posting: no application at all, only pgbench and PostgreSQL with default durability."""

import re
import subprocess
from pathlib import Path

from benchmarks import completions
from tests.support import postgres

_SCRIPT = Path(__file__).with_name("completion.sql")


def rate(bench, orders, seconds):
    """Completions a second, at the better of 16 and 64 clients, with prepared statements."""
    return max(_rate(bench, orders, seconds, clients) for clients in (16, 64))


def _rate(bench, orders, seconds, clients):
    with bench.server("postgresql") as server:
        completions.set_up(server, endpoint=False)
        server.stop()
        server.sql("CREATE SEQUENCE arrivals START 2000000000000000")
        server.sql("ANALYZE")
        options = ["-n", "-M", "prepared", "-c", str(clients), "-T", str(seconds), "-D", f"orders={orders}"]
        command = [postgres.binaries() / "pgbench", *options, "-f", _SCRIPT, server.db]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(re.search(r"^tps = ([0-9.]+)", output, re.MULTILINE)[1])
