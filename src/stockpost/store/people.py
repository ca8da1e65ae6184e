"""People's passwords and sessions. A person is a sender with a password."""

import secrets
import unicodedata
from collections.abc import Sequence
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, func, insert, select

from stockpost.rules.decoding import is_code
from stockpost.rules.refusals import Refusal
from stockpost.rules.senders import Sender
from stockpost.rules.times import HOUR
from stockpost.store.journal import Journal, now
from stockpost.store.link import Link
from stockpost.store.schema.people import passwords, sessions
from stockpost.store.senders import digest, ensure_sender, find_account

SESSION_LENGTH = 13 * HOUR  # a long shift and its handover
MIN_PASSWORD, MAX_PASSWORD = 8, 1000

_hasher = PasswordHasher()


def hash_password(password: str) -> str:
    """Slow on purpose: call it outside the write lock."""
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise Refusal(
            "invalid_request", "A password has {least} to {most} characters.", least=MIN_PASSWORD, most=MAX_PASSWORD
        )
    return _hasher.hash(_as_typed(password))


def is_password(stored: str | None, password: str) -> bool:
    """Takes as long for a name that has no password, so that timing tells nobody which names exist."""
    try:
        return _hasher.verify(stored or _decoy(), _as_typed(password)) and stored is not None
    except VerificationError:
        return False


def password_of(link: Link, name: str) -> str | None:
    return link.value(select(passwords.c.hash).where(passwords.c.sender == name)) if is_code(name) else None


def create_person(journal: Journal, actor: str, name: str, role: str, workshops: Sequence[str], hashed: str) -> None:
    if password_of(journal.link, name):
        raise Refusal("change_not_allowed", "{name} can sign in already. Set a new password instead.", name=name)
    ensure_sender(journal, actor, name, role, workshops)
    set_password(journal, actor, name, hashed)


def set_password(journal: Journal, actor: str, name: str, hashed: str) -> None:
    """Whoever knew the old one is signed out."""
    account = find_account(journal.link, name)
    if account is None:
        raise Refusal("not_found", "{what} does not exist.", what=name)
    if account.role == "partner":
        raise Refusal("invalid_request", "A partner uses a key, and does not sign in.")
    journal.link.upsert(passwords, [(name, hashed, journal.now)])
    journal.link.execute(delete(sessions).where(sessions.c.sender == name))
    journal.audit("password_set", actor, "", document=name)


def open_session(journal: Journal, name: str, verified: str) -> str | None:
    """The cookie, unless the person is disabled or the password changed while it was being checked."""
    account = find_account(journal.link, name)
    if account is None or account.disabled or password_of(journal.link, name) != verified:
        return None
    cookie = secrets.token_urlsafe(32)
    journal.link.execute(delete(sessions).where(sessions.c.expires_at < journal.now))
    journal.link.execute(
        insert(sessions).values(digest=digest(cookie), sender=name, expires_at=journal.now + SESSION_LENGTH)
    )
    journal.audit("signed_in", name, "")
    return cookie


def signed_in(link: Link, cookie: str) -> Sender | None:
    live = select(sessions.c.sender).where(sessions.c.digest == digest(cookie), sessions.c.expires_at > now())
    account = find_account(link, link.value(live) or "")
    return account.rights() if account and not account.disabled else None


def session_counts(link: Link, names: Sequence[str]) -> dict[str, int]:
    """For each of these who has a password, the live sessions."""
    live = select(func.count()).where(sessions.c.sender == passwords.c.sender, sessions.c.expires_at > now())
    counted = select(passwords.c.sender, live.scalar_subquery()).where(passwords.c.sender.in_(names))
    return dict(map(tuple, link.all(counted)))


def close_session(journal: Journal, cookie: str) -> None:
    journal.link.execute(delete(sessions).where(sessions.c.digest == digest(cookie)))


def revoke_sessions(journal: Journal, actor: str, name: str) -> None:
    if find_account(journal.link, name) is None:
        raise Refusal("not_found", "{what} does not exist.", what=name)
    journal.link.execute(delete(sessions).where(sessions.c.sender == name))
    journal.audit("sessions_revoked", actor, "", document=name)


def _as_typed(password: str) -> str:
    """A Chinese keyboard may give full-width letters and digits."""
    return unicodedata.normalize("NFKC", password)


@cache
def _decoy() -> str:
    return _hasher.hash(secrets.token_hex())
