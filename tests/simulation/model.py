"""The model of keys, statuses, waking and retries. Ids and arrival times are all that it takes from the server."""

from dataclasses import dataclass, field
from datetime import datetime

from tests.simulation.books import Books, Refused, need
from tests.simulation.rules import RULES

MASTER_DATA = ("part", "warehouse", "carrier", "workshop")
BLOCKED = "reprocessable_errors_exist"
RETRYABLE = ("unknown_", "lot_required", "too_precise", "insufficient_stock")


@dataclass(frozen=True)
class Person:
    name: str
    role: str
    workshops: tuple = ()


@dataclass
class Message:
    log: list = field(repr=False)
    id: str
    at: datetime
    people: list  # its sender, then its editor
    type: str
    key: str
    body: dict
    first_body: dict = field(repr=False)
    code: str = "queued"
    missing: set = field(default_factory=set)

    @property
    def kind(self):
        return self.type.partition(".")[0]

    @property
    def roles(self):
        return {person.role for person in self.people}

    @property
    def occurred_at(self):
        return min(self.stated("occurred_at"), self.at)  # an edit can state a time after the first arrival

    @property
    def retryable(self):
        return self.code.startswith(RETRYABLE)

    @property
    def outcome(self):
        blocked = self.type == "load.eof" and any(each.retryable for each in self.group())
        return BLOCKED if blocked else self.code

    def stated(self, name):
        return datetime.fromisoformat(self.body[name]) if name in self.body else self.at

    def reaches(self, workshop):
        return all(workshop in person.workshops for person in self.people if person.workshops)

    def predecessors(self):
        return [each for each in self.log if each.at < self.at]

    def group(self):
        return [each for each in self.log if each.body.get("group") == self.body["group"]]

    def now(self):
        return self.log[-1].at


class Model:
    def __init__(self):
        self.books, self.log, self.keys = Books(), [], {}

    def send(self, person, type, key, body, id, at):
        """The message that the key stands for, or None if the key is reused. Call `settle` after each request."""
        if type.partition(".")[0] not in MASTER_DATA:  # a run of master data wakes others at its end
            self.settle()
        if known := self.keys.get((person, key)):
            return known if (known.type, known.first_body) == (type, body) else None
        message = self.keys[person, key] = Message(
            self.log, id, datetime.fromisoformat(at), [person], type, key, body, body
        )
        self.log.append(message)
        self._attempt(message)
        return message

    def retry(self, message, editor, body=None):
        """False if it is refused for want of rights, which changes nothing."""
        if not message.retryable:
            return True
        before = message.body, message.people
        if body not in (None, message.body):
            message.body, message.people = body, [message.people[0], editor]
        if self.prospect(message).startswith("forbidden"):
            message.body, message.people = before
            return False
        self.retry_all([message])
        return True

    def prospect(self, message):
        """What another attempt would come to."""
        try:
            self._decide(message)
        except Refused as refusal:
            return refusal.code
        return "completed"

    def retry_all(self, messages):
        for message in messages:
            message.code = "queued"
        self.settle()

    def settle(self):
        while message := next((each for each in self.log if each.code == "queued"), None):
            self._attempt(message)

    def _decide(self, message):
        rule, roles, _ = RULES[message.type]
        need(message.roles <= roles, "forbidden_role")
        books = self.books.copy()
        rule(books, message, message.body)
        return books

    def _attempt(self, message):
        try:
            self.books, message.code = self._decide(message), "completed"
        except Refused as refusal:
            message.code, message.missing = refusal.code, refusal.missing if RULES[message.type][2] else set()
        for each in self.log:
            if each.retryable and each.missing & self.books.records.keys():
                each.code = "queued"
