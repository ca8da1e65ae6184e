"""The baseline for deliveries: PGQueuer and aiohttp. It signs nothing, keeps no order and stores no reply."""

import time

import aiohttp
import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries, QueueManager
from pgqueuer.types import QueueExecutionMode

BODY_BYTES = 500
BATCH = 100


def drain(database_url, receiver_url, count):
    """Queues so many bodies and sends them. Returns when the sending began, in seconds since the epoch."""
    return uvloop.run(_drain(database_url, receiver_url, count))


async def _drain(database_url, receiver_url, count):
    connection = await asyncpg.connect(database_url)
    queries = Queries(AsyncpgDriver(connection))
    await queries.install()
    bodies = [(b'{"n":%d}' % n).ljust(BODY_BYTES) for n in range(count)]
    await queries.enqueue(["webhook"] * count, bodies, [0] * count)
    await connection.execute("ANALYZE")
    manager = QueueManager(queries)
    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:

        @manager.entrypoint("webhook")
        async def send(job):
            async with session.post(receiver_url, data=job.payload) as response:
                response.raise_for_status()

        began = time.time()
        await manager.run(batch_size=BATCH, mode=QueueExecutionMode.drain)
    await connection.close()
    return began
