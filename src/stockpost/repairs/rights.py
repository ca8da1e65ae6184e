"""Who may retry or dismiss what."""

from stockpost.rules.refusals import FAILED, RETRYABLE
from stockpost.rules.senders import ADMINS, Sender


def repairable(who: Sender) -> tuple[str, ...]:
    """Anything past a retryable error needs the technical review, which is an admin's."""
    return FAILED if who.has_role(ADMINS) else (RETRYABLE,)


def require_review(who: Sender, status: str) -> None:
    if status in FAILED and status != RETRYABLE:
        who.require_role(ADMINS, "the technical review")
