"""Building the sample plant on an empty database."""

import asyncio
from collections.abc import Sequence
from itertools import groupby

from msgspec import json

from stockpost.demo.story import ERP, PARTNERS, PEOPLE, Sent, story
from stockpost.engine.submissions import from_json
from stockpost.engine.turn import Turn
from stockpost.hub import Hub
from stockpost.rules.senders import Sender
from stockpost.rules.times import MINUTE
from stockpost.store import people, senders
from stockpost.store.journal import Journal

_ACTOR = "demo"


async def build(hub: Hub, password: str) -> str:
    """Returns the ERP's token."""
    hashes = await asyncio.gather(*[asyncio.to_thread(people.hash_password, password) for _ in PEOPLE])

    def enrol(journal: Journal) -> tuple[dict[str, Sender], str]:
        for (name, (role, workshops)), hashed in zip(PEOPLE.items(), hashes, strict=True):
            people.create_person(journal, _ACTOR, name, role, workshops, hashed)
        roles = PEOPLE | dict.fromkeys(PARTNERS, ("partner", ()))
        everyone = {name: senders.ensure_sender(journal, _ACTOR, name, *roles[name]).rights() for name in roles}
        return everyone, senders.create_key(journal, _ACTOR, ERP)[1]

    everyone, token = await hub.write(enrol)
    await hub.write(lambda journal: _replay(journal, everyone, story()))
    return token


def _replay(journal: Journal, everyone: dict[str, Sender], sent: Sequence[Sent]) -> None:
    """Each message takes its real turn, with the clock set back. Only an empty database allows that."""
    present, journal.now = journal.now, 0
    for minutes_ago, same_minute in groupby(enumerate(sent), lambda numbered: numbered[1].minutes_ago):
        journal.now = max(journal.now, present - minutes_ago * MINUTE)
        group = [
            from_json(everyone[each.sender], each.type, f"{each.sender}-{number:04}", json.encode(each.body))
            for number, each in same_minute
        ]
        Turn(journal, eof_wait=0).run(group)
    journal.now = present
