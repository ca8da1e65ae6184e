"""The tables, one module for each area. Instants are microseconds since 1970; quantities are millionths."""

from importlib import import_module
from pkgutil import iter_modules

from sqlalchemy import MetaData

from stockpost.store.schema.base import metadata


def whole_schema() -> MetaData:
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return metadata
