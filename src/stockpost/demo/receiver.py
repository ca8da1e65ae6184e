"""The partners' side of the demo's webhooks, on loopback."""

import asyncio
import socket
from datetime import UTC, datetime, timedelta

from aiohttp import web

ERP_PATH, OLD_SHOP_PATH, SHOP_PATH = "/erp", "/shop/v1", "/shop/v2"
_BOOKING_SECONDS = 4  # long enough for the tablet to show a write-back as pending


async def receive(listener: socket.socket) -> None:
    """Runs until it is cancelled."""
    app = web.Application()
    app.add_routes([web.post(ERP_PATH, _book), web.post(SHOP_PATH, _accept), web.post("/{other:.*}", _moved)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


async def _book(request: web.Request) -> web.Response:
    happened = datetime.fromisoformat((await request.json())["timestamp"])
    if datetime.now(UTC) - happened < timedelta(seconds=30):
        await asyncio.sleep(_BOOKING_SECONDS)
    return web.Response(text="Booked")


async def _accept(request: web.Request) -> web.Response:
    return web.Response(text="Thanks")


async def _moved(request: web.Request) -> web.Response:
    return web.Response(status=404, text=f"This address is retired. Use {request.url.with_path(SHOP_PATH)}")
