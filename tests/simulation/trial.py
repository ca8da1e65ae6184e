"""One seeded run: the same traffic goes to a real server and to the model, and they must agree throughout."""

import json
import uuid
from collections import Counter
from decimal import Decimal

from tests.simulation.model import BLOCKED, Model
from tests.simulation.traffic import Traffic
from tests.support.waiting import eventually

STATES = ("on_hand", "inspection", "blocked")


class Disagreement(AssertionError):
    pass


def agree(server, model, about):
    if server != model:
        if isinstance(server, dict):
            differing = [key for key in {**server, **model} if server.get(key) != model.get(key)]
            server, model = ({key: side.get(key) for key in differing} for side in (server, model))
        raise Disagreement(f"{about}\nserver: {server}\nmodel:  {model}")


def outcome(transaction):
    status = transaction["status"]
    return status if status in ("completed", "dismissed") else (transaction.get("error") or transaction)["code"]


def numbers(item, *names):
    return tuple(Decimal(item[name]) for name in names)


class Trial:
    def __init__(self, server, seed):
        self.model, self.seen = Model(), Counter()
        self.traffic = Traffic(seed, uuid.uuid4().hex[:6], self.model)
        self.clients = {
            person: server.sender(person.name, person.role, *person.workshops) for person in self.traffic.people
        }
        self.supervisor = self.clients[self.traffic.supervisor]

    def run(self, steps):
        """Counts of what happened: completed types, refusal codes and repairs."""
        traffic = self.traffic
        self.send_group(traffic.erp, [(type, body, traffic.key()) for type, body in traffic.opening()])
        for step in range(1, steps + 1):
            if traffic.chance(10):
                traffic.choices([self.retry, self.edit, self.dismiss, self.retry_all], [5, 3, 1, 1])[0]()
            elif traffic.chance(10):
                self.send_group(*traffic.request(traffic.randint(2, 15)))
            else:
                self.send_singly(*traffic.request(1))
            if step % 50 == 0 or step == steps:
                self.compare()
        for client in self.clients.values():
            client.close()
        return self.seen + Counter(m.type if m.outcome == "completed" else m.outcome for m in self.model.log)

    def send_group(self, person, messages):
        self.judge(person, messages, self.clients[person].lines(messages))

    def send_singly(self, person, messages):
        client = self.clients[person]
        for message in messages:
            response = client.message(*message, self.traffic.maybe(20, Prefer="respond-async"))
            answer = response.json()
            if "transaction_status" in answer or response.status_code == 202:
                answer = client.settled(answer.get("id") or answer["transaction"])
            self.judge(person, [message], [answer | {"replayed": "Idempotent-Replayed" in response.headers}])

    def judge(self, person, messages, answers):
        expected = []
        for (type, body, key), answer in zip(messages, answers, strict=True):
            known = (person, key) in self.model.keys
            message = self.model.send(person, type, key, body, answer.get("id"), answer.get("received_at"))
            agree(
                (answer.get("id"), answer.get("replayed", False)),
                (message and message.id, known and bool(message)),
                key,
            )
            self.seen["replay" if message else "key_reused"] += known
            expected.append(message)
        failed = [each for each in self.model.log if each.code == "queued" or each.retryable]
        self.model.settle()
        self.seen["woken"] += sum(each.code == "completed" for each in failed)
        for sent, message, answer in zip(messages, expected, answers, strict=True):
            agree(outcome(answer), message.outcome if message else "key_reused", (person, sent))

    def failed(self):
        """A load's messages are only ever retried as they are."""
        recent = [each for each in self.model.log if each.retryable and each.kind != "load"][-20:]
        if self.traffic.chance(60):
            recent = [each for each in recent if self.model.prospect(each) != each.code] or recent
        return self.traffic.choice(recent) if recent else None

    def repair(self, path, **body):
        response = self.supervisor.post(f"/v1/transactions/{path}", json=body)
        eventually(lambda: not self.supervisor.items("transactions", status="queued_for_processing"))
        return response

    def retry(self, edit=False):
        if message := self.failed():
            body = self.traffic.body(message.type, message.people[0], message.body.get("number")) if edit else None
            response = self.repair(
                f"{message.id}/retry", payload=json.dumps(body) if body not in (None, message.body) else None
            )
            agree(
                response.status_code, 202 if self.model.retry(message, self.traffic.supervisor, body) else 403, message
            )
            agree(outcome(self.supervisor.settled(message.id)), message.outcome, message)
            self.seen["edited" if edit else "retried"] += message.code == "completed"

    def edit(self):
        self.retry(edit=True)

    def dismiss(self):
        if message := self.failed():
            message.code = "dismissed"
            agree(outcome(self.repair(f"{message.id}/dismiss", reason="Given up").json()), message.code, message)

    def retry_all(self):
        person = self.traffic.choice(self.traffic.office)
        own = [each for each in self.model.log if each.people[0] == person]
        failed = [each for each in own if each.retryable]
        count = len(failed) + sum(each.outcome == BLOCKED for each in own)
        agree(self.repair("retry", sender=person.name).json()["count"], count, "the count of a bulk retry")
        self.model.retry_all(failed)
        self.compare()

    def compare(self):
        read, books = self.supervisor.items, self.model.books
        stored = [each for person in self.clients for each in read("transactions", sender=person.name)]
        expected = {(each.id, each.type): each.outcome for each in self.model.log}
        agree({(each["id"], each["type"]): outcome(each) for each in stored}, expected, "outcomes")
        for warehouse in books.all("warehouse"):
            self.compare_stock(warehouse)
        for kind in ("receive", "shipping"):
            orders = [order for code in books.all("warehouse") for order in read(f"{kind}-orders", warehouse=code)]
            expected = {number: modelled_order(order) for number, order in books.all(f"{kind}_order").items()}
            agree({order["number"]: shown_order(order) for order in orders}, expected, f"{kind} orders")
        totals = ("wip", "completed_quantity", "scrap_quantity", "held_quantity")
        agree(
            {o["number"]: (o["state"], *numbers(o, *totals)) for o in read("work-orders", q=self.traffic.suffix)},
            {
                n: (books.work_state(n), o["wip"], o["good"], o["scrap"], books.held(n))
                for n, o in books.all("work_order").items()
            },
            "work orders",
        )

    def compare_stock(self, warehouse):
        books, items = self.model.books, self.supervisor.items("stock", warehouse=warehouse)
        shown = {
            (warehouse, item["part"], lot.get("lot", ""), state): Decimal(lot[state])
            for item in items
            for lot in item["lots"] or [item]
            for state in STATES
            if lot[state] != "0"
        }
        agree(shown, {at: quantity for at, quantity in books.stock.items() if quantity and at[0] == warehouse}, "stock")
        agree(
            dict.fromkeys(books.all("part"), (0, 0))
            | {item["part"]: numbers(item, "on_hand", "committed") for item in items},
            {part: (books.on_hand(warehouse, part), books.committed(warehouse, part)) for part in books.all("part")},
            "commitments",
        )


def shown_order(order):
    lines = [(line["line"], line["part"], *numbers(line, "ordered", "done")) for line in order["lines"]]
    return order["warehouse"], order["state"] == "closed", lines


def modelled_order(order):
    lines = [(label, line["part"], line["ordered"], line["done"]) for label, line in order["lines"].items()]
    return order["warehouse"], order["closed"], lines
