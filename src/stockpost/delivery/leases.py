"""One node serves an endpoint at a time. The token, not the clock, fences out the node that served it before."""

from collections.abc import Sequence
from secrets import token_hex

from msgspec import Struct
from sqlalchemy import bindparam, select, update

from stockpost.rules.times import SECOND
from stockpost.store.journal import Journal
from stockpost.store.schema.deliveries import couriers, endpoints

SECONDS = 10.0

_REVISION = (
    select(endpoints.c.revision)
    .join_from(couriers, endpoints, endpoints.c.id == couriers.c.endpoint)
    .where(couriers.c.endpoint == bindparam("id"), couriers.c.lease == bindparam("token"))
)
_HEALTH = update(couriers).where(couriers.c.endpoint == bindparam("id"))


class Lease(Struct, frozen=True):
    endpoint: str
    token: str


class LeaseLost(Exception):
    """Another node serves the endpoint now."""


def take(journal: Journal, endpoint: str) -> Lease | None:
    lease = Lease(endpoint, token_hex(12))
    free = update(couriers).where(couriers.c.endpoint == endpoint, couriers.c.lease_until <= journal.now)
    taken = journal.link.execute(free.values(lease=lease.token, lease_until=_end(journal)))
    return lease if taken.rowcount else None


def renew(journal: Journal, leases: Sequence[Lease]) -> None:
    _extend(journal, leases, _end(journal))


def release(journal: Journal, leases: Sequence[Lease]) -> None:
    _extend(journal, leases, 0)


def require(journal: Journal, lease: Lease) -> int:
    """Every job of a courier begins with this. Returns the endpoint's revision."""
    revision: int | None = journal.link.value(_REVISION, {"id": lease.endpoint, "token": lease.token})
    if revision is None:
        raise LeaseLost(lease.endpoint)
    return revision


def note_health(journal: Journal, endpoint: str, problem: str | None) -> None:
    moment = "failed_at" if problem else "succeeded_at"
    journal.link.execute(_HEALTH, {"id": endpoint, "problem": problem, moment: journal.now})


def _end(journal: Journal) -> int:
    return journal.now + int(SECONDS * SECOND)


def _extend(journal: Journal, leases: Sequence[Lease], until: int) -> None:
    own = update(couriers).where(couriers.c.lease.in_([lease.token for lease in leases]))
    journal.link.execute(own.values(lease_until=until))
