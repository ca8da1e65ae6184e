"""Where events go. The deliveries themselves are outbound transactions."""

from sqlalchemy import JSON, BigInteger, Boolean, Table, Text

from stockpost.store.schema.base import key, metadata, required

endpoints = Table(
    "endpoints",
    metadata,
    key("id"),
    required("partner"),
    required("kind"),
    required("url", Text),
    required("events", JSON),
    required("echo", Boolean),
    required("paused", Boolean),
    required("created_at", BigInteger),
)
