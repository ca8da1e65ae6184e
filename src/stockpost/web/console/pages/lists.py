"""The audit log, and any list as a spreadsheet."""

import codecs

from stockpost.reading.audit import AUDIT
from stockpost.reading.listing import not_found
from stockpost.rules.senders import EVERYONE
from stockpost.store.link import Link
from stockpost.web.api.reads import LISTINGS
from stockpost.web.console.visits import Page, Shown, View, Visit, reads
from stockpost.web.exports import csv_download

_EXPORTED = {listing.name.rpartition("/")[2]: listing for listing in LISTINGS}


def _audit(visit: Visit, link: Link) -> Shown:
    return View("audit.html", {"page": visit.listed(link, AUDIT)})


async def _export(visit: Visit) -> Shown:
    if (listing := _EXPORTED.get(visit["list"])) is None:
        raise not_found("The list")
    return await csv_download(visit.hub, visit.who, listing, visit.filters(listing), codecs.BOM_UTF8)


ROUTES = [Page("/audit", AUDIT.roles, reads(_audit)), Page("/export", EVERYONE, _export)]
