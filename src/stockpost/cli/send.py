"""`stockpost send`."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stockpost.cli.options import DEFAULT_URL, Token, Url, fail

if TYPE_CHECKING:
    from stockpost.cli.client import Client

app = typer.Typer()

_REQUEST_BYTES = 2 * 2**20
_NDJSON = {"Content-Type": "application/x-ndjson"}


@app.command()
def send(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="NDJSON envelopes; - reads standard input.")],
    token: Token,
    url: Url = DEFAULT_URL,
) -> None:
    """Send NDJSON messages. Exit 1 if any did not complete. Sending a file again posts nothing twice."""
    from stockpost.cli.client import Client

    raise typer.Exit(0 if send_lines(Client(url, token), file) else 1)


def send_lines(client: "Client", lines: Iterable[bytes]) -> bool:
    """Prints each line that did not complete, then the totals. Returns whether all completed."""
    from msgspec import Struct, json

    from stockpost.cli.client import Refused

    class Outcome(Struct):
        status: str | int
        id: str | None = None
        code: str | None = None
        detail: str | None = None
        error: dict[str, Any] | None = None
        replayed: bool = False

    counts: Counter[str] = Counter()
    for numbers, body in _requests(lines):
        try:
            answers = json.Decoder(Outcome).decode_lines(client.call("POST", "/v1/messages", body, _NDJSON))
        except Refused as refusal:
            fail(f"line {numbers[0]}: {refusal}")
        for number, answer in zip(numbers, answers, strict=True):
            counts["not stored" if answer.id is None else str(answer.status)] += 1
            counts["replayed"] += answer.replayed
            if answer.status != "completed":
                error = answer.error or {"code": answer.code or answer.status, "detail": answer.detail or ""}
                print(f"line {number}: {error['code']}: {error['detail']}", *([f"({answer.id})"] if answer.id else []))
            if answer.code == "unavailable":
                fail(f"stopped at line {number}, so that nothing overtakes it. Send the file again.")
        if sys.stderr.isatty():
            print(f"{numbers[-1]:,} lines sent", end="\r", file=sys.stderr)
    replayed = counts.pop("replayed", 0)
    totals = ", ".join(f"{count:,} {status}" for status, count in counts.most_common()) or "no messages"
    print(f"Sent {counts.total():,}: {totals}" + (f"; {replayed:,} had been sent before." if replayed else "."))
    return counts["completed"] == counts.total()


def _requests(lines: Iterable[bytes]) -> Iterator[tuple[list[int], bytes]]:
    numbers: list[int] = []
    body, sent = bytearray(), False
    for number, line in enumerate(lines, 1):
        if number == 1 and line.startswith((b"\xff\xfe", b"\xfe\xff")):
            fail("the file is UTF-16. Save it as UTF-8.")
        if line.strip():
            if not (sent or numbers) and re.match(rb"(\xef\xbb\xbf)?\s*(\[|{\s*$)", line):
                fail("the file is a JSON array, or is pretty-printed. Write one envelope a line.")
            numbers.append(number)
            body += line.rstrip() + b"\n"
        if len(body) >= _REQUEST_BYTES:
            yield numbers, bytes(body)
            numbers, body, sent = [], bytearray(), True
    if numbers:
        yield numbers, bytes(body)
