"""NDJSON in and out, for every door that takes it."""

from collections.abc import Iterator
from typing import IO, Any

from msgspec import json

from stockpost.engine.submissions import Answer, Submission, from_envelope
from stockpost.hub import Hub
from stockpost.rules.messages import MAX_BYTES
from stockpost.rules.refusals import REASONS, Refusal
from stockpost.rules.senders import Sender
from stockpost.store.transactions import show

LONGEST_LINE = MAX_BYTES + 4096  # the body and its envelope
_encode_lines = json.Encoder().encode_lines


async def post_lines(hub: Hub, sender: Sender, source: IO[bytes], answers: IO[bytes]) -> None:
    """Write one answer for each line that is not blank, in order."""
    async for run in hub.send_all(sender, read_lines(sender, source)):
        answers.write(_encode_lines([answer_line(answer) for answer in run]))


def read_lines(sender: Sender, source: IO[bytes]) -> Iterator[Submission | Refusal]:
    while line := source.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n"):
                line = source.readline(2**20)
            yield Refusal("too_large", "A message may be at most 16 MiB.")
        elif not line.isspace():
            try:
                yield from_envelope(sender, line)
            except Refusal as refusal:
                yield refusal


def answer_line(answer: Answer) -> dict[str, Any]:
    if isinstance(answer.outcome, Refusal):
        return problem(answer.outcome.as_error())
    return show(answer.outcome) | {"replayed": True} if answer.replayed else show(answer.outcome)


def problem(error: dict[str, Any]) -> dict[str, Any]:
    """An RFC 9457 document."""
    reason = REASONS[error["code"]]
    return {
        "type": f"urn:stockpost:problem:{error['code']}",
        "title": reason.title,
        "status": reason.http,
        "transaction": None,
        **error,
    }
