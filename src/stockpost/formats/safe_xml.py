"""XML with no DTD, no entities and a bounded depth, whole or streamed."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, Literal

from lxml import etree

from stockpost.formats.problems import Unreadable, refusal

Element = etree._Element

MAX_DEPTH = 32
_MAX_ELEMENT_BYTES = 16 * 1024**2
_PIECE = 32 * 1024
_OPTIONS: dict[str, Any] = {
    "resolve_entities": False,
    "load_dtd": False,
    "no_network": True,
    "remove_comments": True,
    "remove_pis": True,
    "collect_ids": False,
}
_PARSER = etree.XMLParser(**_OPTIONS)
_TOO_DEEP = etree.XPath(f"boolean({'/*' * (MAX_DEPTH + 1)})")


def parse(document: bytes) -> Element:
    try:
        root = etree.fromstring(document.lstrip(), _PARSER)
    except etree.XMLSyntaxError as error:
        for opening in openings(io.BytesIO(document)):
            _check(opening)
            break
        raise _malformed(error) from None
    _check(root)
    return root


def openings(source: IO[bytes]) -> Iterator[Element]:
    """Elements as their start tags are read, as far as the document's beginning is sound. Never raises."""
    parser = _pull_parser("start")
    head = source.read(1024**2).lstrip()
    for start in range(0, len(head), 512):
        try:
            parser.feed(head[start : start + 512])
        except etree.XMLSyntaxError:
            break
        yield from (element for _, element in parser.read_events())
    else:
        with suppress(etree.XMLSyntaxError):
            parser.close()
    yield from (element for _, element in parser.read_events())


def stream(source: IO[bytes], *names: str) -> Iterator[list[Element]]:
    """The elements with these names, a few at a time as they end. Each is dropped when the next few are asked for."""
    root = next(openings(source), None)
    if root is not None:
        _check(root)
    source.seek(0)
    parser = _pull_parser("end", ["{*}" + name for name in names])
    piece, pending = source.read(_PIECE).lstrip(), 0
    while True:
        try:
            parser.feed(piece) if piece else parser.close()
        except etree.XMLSyntaxError as error:
            raise _malformed(error) from None
        pending += len(piece)
        if ended := [element for _, element in parser.read_events()]:
            _check(ended[0])
            yield ended
            last, pending = ended[-1], 0
            ended.clear()
            _drop_before(last)
        elif pending > _MAX_ELEMENT_BYTES:
            raise refusal("too_large", f"The XML runs for over 16 MiB without a complete {names[0]} element.")
        if not piece:
            return
        piece = source.read(_PIECE)


def children(element: Element) -> list[Element]:
    """A slice is several times quicker than an iterator over a few children."""
    return element[:]  # type: ignore[index, return-value]


def name_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attributes(element: Element) -> dict[str, str]:
    """The attributes that are not blank, by their names without a namespace."""
    return {str(key).rpartition("}")[2]: text for key, value in element.items() if (text := str(value).strip())}


def _pull_parser(event: Literal["start", "end"], tags: list[str] | None = None) -> Any:
    return etree.XMLPullParser(events=(event,), tag=tags, **_OPTIONS)


def _drop_before(element: Element) -> None:
    while (parent := element.getparent()) is not None:
        del parent[: parent.index(element)]
        element = parent


def _check(element: Element) -> None:
    if element.getroottree().docinfo.internalDTD is not None:
        raise refusal("invalid_message", "The XML has a DOCTYPE. DTDs and entities are refused: send it without them.")
    if _TOO_DEEP(element):
        raise refusal("invalid_message", f"The XML is nested more than {MAX_DEPTH} levels deep.")


def _malformed(error: etree.XMLSyntaxError) -> Unreadable:
    reason = " ".join(str(error.msg).split())[:200]
    return refusal("invalid_message", f"The XML is cut off or not well formed: {reason}.")
