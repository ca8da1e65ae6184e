"""Taking PostgreSQL's write lock away from a node that froze while it held it.

The writer's own timeouts cover a node that freezes between two statements. They do not fire while PostgreSQL waits
for the rest of a COPY or for a result to be read, and they are long while a load applies.
"""

import asyncio
import time
from functools import partial
from typing import Any

import structlog
from sqlalchemy import text

from stockpost.hub import Hub
from stockpost.rules.refusals import Refusal
from stockpost.store.database import WRITE_LOCK
from stockpost.store.link import Link

log = structlog.get_logger()

_LOOK = 2.0  # seconds
_SILENT_IN_A_STATEMENT = 10.0
_SILENT_BETWEEN_STATEMENTS = 45.0

_OUR_LOCK = f"""locktype = 'advisory' AND classid = {WRITE_LOCK >> 32} AND objid = {WRITE_LOCK & 0xFFFFFFFF}
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
_WAITING_ON_ITS_NODE = text(f"""
    SELECT a.pid, a.state, a.state_change, c.bytes_processed
    FROM pg_stat_activity AS a LEFT JOIN pg_stat_progress_copy AS c USING (pid)
    WHERE a.pid IN (SELECT pid FROM pg_locks WHERE granted AND {_OUR_LOCK}) AND a.wait_event_type = 'Client'""")


async def evict(hub: Hub) -> None:
    """Ending a session rolls its transaction back, so a node that was only slow answers 503 and loses nothing."""
    last, since = None, 0.0
    while True:
        await asyncio.sleep(_LOOK)
        try:
            holder = await hub.read(_holder)
            if holder != last:
                last, since = holder, time.monotonic()
            elif holder:
                patience = _SILENT_IN_A_STATEMENT if holder.state == "active" else _SILENT_BETWEEN_STATEMENTS
                if time.monotonic() - since >= patience and await hub.read(partial(_end_session, holder)):
                    log.warning("frozen_writer_evicted", backend=holder.pid)
        except Refusal:
            last = None
        except Exception:
            log.exception("eviction_failed")
            await asyncio.sleep(60)


def _holder(link: Link) -> Any:
    return link.one(_WAITING_ON_ITS_NODE)


def _end_session(holder: Any, link: Link) -> bool:
    end = text("SELECT pg_terminate_backend(:pid)")
    return bool(_holder(link) == holder and link.value(end, {"pid": holder.pid}))
