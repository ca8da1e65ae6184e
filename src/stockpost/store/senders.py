"""Senders and their API keys."""

import hashlib
import secrets
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import insert, select, update

from stockpost.rules.decoding import is_code
from stockpost.rules.master_data import given
from stockpost.rules.messages import Code
from stockpost.rules.refusals import Refusal
from stockpost.rules.senders import MANAGERS, ROLES, Account, Role, Sender
from stockpost.store.journal import Journal
from stockpost.store.link import Link
from stockpost.store.schema.access import api_keys, partners, senders
from stockpost.store.working_set import fetch_records


class Change(Struct, forbid_unknown_fields=True):
    role: Role | None = None
    workshops: tuple[Code, ...] | None = None
    disabled: bool | None = None


def digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def find_account(link: Link, name: str) -> Account | None:
    return fetch_records(link, Account, [name]).get(name) if is_code(name) else None


def holder_of(link: Link, token: str) -> Sender | None:
    live = select(api_keys.c.sender).where(api_keys.c.digest == digest(token), api_keys.c.revoked_at.is_(None))
    account = find_account(link, link.value(live) or "")
    return account.rights() if account and not account.disabled else None


def ensure_sender(journal: Journal, actor: str, name: str, role: str, workshops: Sequence[str]) -> Account:
    """Create the sender if it is new. A new credential never changes a sender's rights on the side."""
    account = find_account(journal.link, name)
    if account is None:
        return _save_sender(journal, actor, Account(name, role, tuple(sorted(set(workshops))), False))
    if account.role != role or (workshops and set(workshops) != set(account.workshops)):
        raise Refusal(
            "change_not_allowed",
            "{name} exists with role {role} and workshops [{workshops}]. Repeat those, or change the sender first.",
            name=name,
            role=account.role,
            workshops=", ".join(account.workshops),
        )
    return account


def change_sender(journal: Journal, actor: str, name: str, change: Change) -> Account:
    account = find_account(journal.link, name)
    if account is None:
        raise Refusal("not_found", "{what} does not exist.", what="The sender")
    changed = replace(account, **given(change, "role", "workshops", "disabled"))
    if name == actor and changed.rights().role != account.role:
        raise Refusal("change_not_allowed", "Ask another admin to change your own rights, so that one always remains.")
    return _save_sender(journal, actor, changed)


def _save_sender(journal: Journal, actor: str, account: Account) -> Account:
    if not all(map(is_code, (account.name, *account.workshops))):
        raise Refusal("invalid_request", "A name or workshop has 1 to 255 characters, and no control characters.")
    if account.role not in ROLES:
        raise Refusal("invalid_request", "The role must be one of: {roles}.", roles=", ".join(ROLES))
    if account.workshops and account.role in MANAGERS:
        raise Refusal(
            "invalid_request", "A {role} reaches every workshop, and takes no list of them.", role=account.role
        )
    stored = find_account(journal.link, account.name)
    if stored and (stored.role == "partner") != (account.role == "partner"):
        raise Refusal("change_not_allowed", "A partner cannot become a person, nor a person a partner.")
    journal.link.upsert(senders, [account])
    if account.role == "partner" and not stored:
        journal.link.execute(insert(partners).values(name=account.name, settings={}))
    reach = f" in {', '.join(account.workshops)}" if account.workshops else ""
    rights = f"Role {account.role}{reach}{', disabled' if account.disabled else ''}"
    journal.audit("sender_changed" if stored else "sender_created", actor, rights, document=account.name)
    return account


def create_key(journal: Journal, actor: str, name: str) -> tuple[str, str]:
    """The key's id, and its token, which is never stored."""
    id = secrets.token_hex(6)
    token = f"sp_{id}_{secrets.token_urlsafe(32)}"
    journal.link.execute(insert(api_keys).values(id=id, sender=name, digest=digest(token), created_at=journal.now))
    journal.audit("key_created", actor, f"Key {id}", document=name)
    return id, token


def revoke_keys(journal: Journal, actor: str, which: str) -> list[str]:
    """Revoke the key with this id, or all of this sender's. Returns the ids."""
    named = (api_keys.c.id == which) | (api_keys.c.sender == which)
    revoke = update(api_keys).where(named, api_keys.c.revoked_at.is_(None)).values(revoked_at=journal.now)
    revoked = journal.link.all(revoke.returning(api_keys.c.id, api_keys.c.sender)) if is_code(which) else []
    if not revoked:
        raise Refusal("not_found", "No live key has the id or sender {which}.", which=which)
    for id, name in revoked:
        journal.audit("key_revoked", actor, f"Key {id}", document=name)
    return [id for id, _ in revoked]
