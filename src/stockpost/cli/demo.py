"""`stockpost demo`."""

import secrets
from ipaddress import ip_network
from tempfile import TemporaryDirectory

import typer

from stockpost.cli.options import Port, plain_errors
from stockpost.cli.serve import plant_zone

app = typer.Typer()


@app.command()
def demo(port: Port = 8420) -> None:
    """Run a sample plant on a database of its own, and print how to sign in."""
    from stockpost import server
    from stockpost.demo.plant import build
    from stockpost.demo.welcome import welcome
    from stockpost.hub import Hub
    from stockpost.settings import Settings

    async def ready(hub: Hub, url: str) -> None:
        password = secrets.token_hex(5)
        print(welcome(url, password, await build(hub, password)), flush=True)

    with plain_errors(), TemporaryDirectory(prefix="stockpost-demo-") as folder:
        loopback = (ip_network("127.0.0.1/32"),)
        settings = Settings(
            f"{folder}/demo.db", port=port, eof_wait=20, allow_networks=loopback, timezone=plant_zone(None)
        )
        server.serve(settings, ready)
