"""A whole list as a CSV download, read a page at a time."""

from collections.abc import AsyncIterator, Mapping
from typing import Any

from litestar.response import Stream

from stockpost.hub import Hub
from stockpost.reading.export import csv_lines
from stockpost.reading.listing import MAX_LIMIT, Listing
from stockpost.rules.senders import Sender


async def csv_download(
    hub: Hub, who: Sender, listing: Listing, parameters: Mapping[str, Any], lead: bytes = b""
) -> Stream:
    """Every matching row, unless `limit` is given. `lead` goes first: Excel needs a byte-order mark to read UTF-8."""

    async def page(wanted: Mapping[str, Any]) -> tuple[bytes, str | None]:
        def read(link: Any) -> tuple[bytes, str | None]:
            found = listing.page(link, who, wanted)
            return csv_lines([item.get(name) for name in listing.columns] for item in found.items), found.next

        return await hub.read(read, who)

    whole = not parameters.get("limit")
    wanted = {**parameters, "limit": MAX_LIMIT} if whole else parameters
    first = await page(wanted)  # now, so that a refusal is still a proper answer

    async def lines() -> AsyncIterator[bytes]:
        rows, cursor = first
        yield lead + csv_lines([listing.columns]) + rows
        while cursor and whole:
            rows, cursor = await page({**wanted, "cursor": cursor})
            yield rows

    disposition = f'attachment; filename="{listing.name.rpartition("/")[2]}.csv"'
    return Stream(lines(), media_type="text/csv", headers={"content-disposition": disposition})
