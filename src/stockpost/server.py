"""One process: HTTP, the engine and all background work."""

import asyncio
import gc
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import structlog
import uvicorn

from stockpost import logs
from stockpost.delivery.service import deliver
from stockpost.hub import Hub, running
from stockpost.settings import Settings
from stockpost.store.database import Database
from stockpost.store.migrating import migrated
from stockpost.web.app import create_app

log = structlog.get_logger()

Ready = Callable[[Hub, str], Awaitable[None]]
_GRACE_SECONDS = 20


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own raises the signal again afterwards, which would end the process before the engine stops."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        yield


def serve(settings: Settings, ready: Ready | None = None) -> None:
    """Runs until SIGINT or SIGTERM. `ready` is given the hub and its URL before any request is served."""
    logs.configure()
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    with (
        socket.create_server((settings.host, settings.port), family=family, backlog=2048) as listener,
        migrated(settings.db) as database,
        asyncio.Runner(loop_factory=uvicorn.Config("", log_config=None).get_loop_factory()) as runner,
    ):
        runner.run(_serve(settings, database, listener, ready))


async def _serve(settings: Settings, database: Database, listener: socket.socket, ready: Ready | None) -> None:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    url = f"http://{host}:{listener.getsockname()[1]}"
    async with running(settings, database) as hub, asyncio.TaskGroup() as group:
        config = uvicorn.Config(
            create_app(hub),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        _tune_interpreter()
        background = [group.create_task(deliver(hub))]
        if ready:
            await ready(hub, url)
        log.info("listening", url=url, database=str(database))
        await _Server(config).serve([listener])
        for task in background:
            task.cancel()
    log.info("stopped")


def _tune_interpreter() -> None:
    # The writer thread needs the interpreter for moments between its calls to the database.
    sys.setswitchinterval(0.001)
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
