"""The passwords and sessions of people who sign in to the console."""

from sqlalchemy import BigInteger, Index, Table, Text

from stockpost.store.schema.base import key, metadata, required

passwords = Table("passwords", metadata, key("sender"), required("hash", Text), required("set_at", BigInteger))

sessions = Table(
    "sessions",
    metadata,
    key("digest"),  # of the cookie, which is never stored
    required("sender"),
    required("expires_at", BigInteger),
    Index("sessions_by_sender", "sender"),
    Index("sessions_by_expiry", "expires_at"),
)
