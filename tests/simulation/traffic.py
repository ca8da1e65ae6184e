"""Random messages. They mostly make sense for the model's books, and now and then name what is not there yet."""

from random import Random

from tests.simulation.model import Person

NO_SUCH_ID = "01a0c3f2-7b10-7123-8c4e-5f6a7b8c9d0e"
WEIGHTS = {
    **dict.fromkeys(("warehouse.upsert", "carrier.upsert", "workshop.upsert"), 1),
    **dict.fromkeys(("receive_order.close", "shipping_order.close", "over_plan.decline", "work_order.close"), 2),
    **dict.fromkeys(("part.upsert", "receive_order.update", "shipping_order.update", "over_plan.confirm"), 3),
    **dict.fromkeys(("receive_order.create", "shipping_order.create", "work_order.upsert", "stock.transfer"), 5),
    **dict.fromkeys(("receive_order.receive", "shipping_order.ship", "stock.adjust", "work_order.start", "load"), 7),
    "transaction.reverse": 9,
    "work_order.complete": 14,
}
PARTS = [{}, {"decimals": 0, "packs": {"BOX": 4}}, {"lot_tracked": True}]


class Traffic(Random):
    def __init__(self, seed, suffix, model):
        super().__init__(seed)
        self.suffix, self.model, self.keys = suffix, model, 0
        self.newest = {}  # for each kind of record, the number of the one to be made next
        self.unsent = []  # the rest of the loads that are under way
        first, second = self.code("workshop", 0), self.code("workshop", 1)
        self.erp, self.supervisor = Person(f"erp-{suffix}", "partner"), Person(f"supervisor-{suffix}", "supervisor")
        self.office = [self.erp, self.erp, self.supervisor, Person(f"admin-{suffix}", "admin")]
        self.leads = [
            Person(f"lead-{suffix}", "shift_lead", (first, second)),
            Person(f"lead2-{suffix}", "shift_lead", (second,)),
        ]
        self.people = [*self.office[1:], *self.leads, Person(f"operator-{suffix}", "operator", (first,))]

    def code(self, kind, number):
        return f"{kind}/{number}-{self.suffix}"

    def chance(self, percent):
        return self.random() * 100 < percent

    def maybe(self, percent, **fields):
        return fields if self.chance(percent) else {}

    def key(self):
        self.keys += 1
        return str(self.keys)

    def opening(self):
        self.newest.update(part=3, warehouse=2, workshop=2, carrier=1)
        parts = [("part.upsert", {"number": self.code("part", n), **fields}) for n, fields in enumerate(PARTS)]
        named = [(kind, n) for kind in ("warehouse", "workshop", "carrier") for n in range(self.newest[kind])]
        lines = [{"part": body["number"], "quantity": "30", "lot": "A"} for _, body in parts]
        counts = [{"warehouse": self.code("warehouse", n), "reason": "Count", "lines": lines} for n in range(2)]
        upserts = [(f"{kind}.upsert", {"code": self.code(kind, n)}) for kind, n in named]
        return parts + upserts + [("stock.adjust", body) for body in counts]

    def request(self, size):
        """A sender, and (type, body, key) for each of its messages."""
        types = self.choices(list(WEIGHTS), list(WEIGHTS.values()), k=size)
        person = self.sender(types[0]) if size == 1 else self.choice(self.office)
        messages = []
        for type in types:
            own = [(m.type, m.first_body, m.key) for m in self.model.log if m.people[0] == person] + messages
            if own and self.chance(8):
                type, body, key = self.choice(own)
                messages.append((type, body | self.maybe(30, reference="another"), key))
            elif type.startswith("over_plan") and size > 1:
                continue  # groups come from the office, which may not send these
            elif type != "load":
                messages.append((type, self.body(type, person), self.key()))
            elif person == self.erp:
                messages.append((*self.load_message(), self.key()))
        return person, messages

    def sender(self, type):
        if type == "load":
            return self.erp
        if type.startswith("over_plan") and self.chance(90):
            return self.leads[self.chance(20)]
        on_the_floor = type in ("work_order.start", "work_order.complete", "work_order.close", "transaction.reverse")
        return self.choice([*self.people, self.leads[0]] if on_the_floor or self.chance(5) else self.office)

    def name(self, kind, unknown=6):
        """One of the latest few; or the next one, which does not exist yet."""
        newest = self.newest.get(kind, 0)
        if not newest or self.chance(unknown):
            return self.code(kind, newest)
        orders = self.model.books.all(kind) if kind.endswith("order") and self.chance(85) else {}
        if still_open := [number for number, order in orders.items() if not order["closed"]]:
            return self.choice(still_open[-3:])
        return self.code(kind, self.randrange(max(0, newest - 4) if kind.endswith("order") else 0, newest))

    def new_name(self, kind, again):
        if self.chance(again):
            return self.name(kind, 0)
        self.newest[kind] = self.newest.get(kind, 0) + 1
        return self.code(kind, self.newest[kind] - 1)

    def quantity(self, most=9):
        return f"{self.randint(1, most)}{'.5' if self.chance(8) else ''}"

    def past(self):
        return self.choice(self.model.log[-30:]).at.isoformat()

    def line(self, part=None, most=9):
        line = {"part": part or self.name("part"), "quantity": self.quantity(most)}
        boxed = self.model.books.records.get(("part", line["part"]), {}).get("packs")
        line |= self.maybe(25 if boxed else 1, unit="BOX") | self.maybe(90, lot=self.choice("AAB"))
        return line | self.maybe(8, state="blocked")

    def lines(self, parts=(None,)):
        return [self.line(self.choice(parts)) for _ in range(self.choice([1, 1, 2, 3]))]

    def stocked(self):
        return [position for position, quantity in sorted(self.model.books.stock.items()) if quantity]

    def body(self, type, person, number=None):
        kind, _, verb = type.partition(".")
        if kind.endswith("_order"):
            number = number or (self.new_name(kind, 25) if verb in ("create", "upsert") else self.name(kind, 10))
            order = self.model.books.records.get((kind, number), {})
            own = self.work_order(verb, order, person) if kind == "work_order" else self.order(kind, verb, order)
            body = {"number": number, **own}
        elif verb == "upsert":
            body = self.master_data(kind)
        else:
            body = getattr(self, verb)()
        return body | (self.maybe(12, occurred_at=self.past()) if verb != "upsert" else {})

    def master_data(self, kind):
        if kind != "part":
            return {"code": self.new_name(kind, 30)}
        return {
            "number": self.new_name(kind, 50),
            **self.choice([{}, *PARTS]),
            **self.maybe(50, version=self.randint(1, 4)),
        }

    def order(self, kind, verb, order):
        own = {"tolerance_percent": 30} if kind == "receive_order" else {"require_stock": True}
        carrier = {"carrier": self.name("carrier")} if kind == "shipping_order" else {}
        described = self.maybe(30, **own) | self.maybe(30, version=self.randint(1, 4))
        lines = list(order.get("lines", {}).items()) or [("1", {"part": self.name("part")})]
        if verb == "create":
            warehouse = self.name("warehouse")
            parts = [part for at, part, *_ in self.stocked() if carrier and at == warehouse]
            return {"warehouse": warehouse, "lines": self.lines([*parts, None]), **carrier, **described}
        if verb == "update":
            kept = [self.line(line["part"], 14) | {"line": label} for label, line in lines if self.chance(85)]
            added = [self.line() | {"line": f"new-{self.key()}"} for _ in range(not kept or self.chance(40))]
            changes = self.maybe(80, lines=kept + added) | self.maybe(20, warehouse=self.name("warehouse"))
            return changes | self.maybe(20, **carrier) | described
        if verb == "close":
            return {}
        picked = self.choices(lines, k=self.randint(1, 2))
        return self.maybe(75, lines=[self.line(line["part"], 4) | self.maybe(30, line=label) for label, line in picked])

    def work_order(self, verb, order, person):
        if verb == "upsert":
            where = {kind: self.name(kind) for kind in ("part", "workshop", "warehouse")}
            where |= {kind: order[kind] for kind in where if order and self.chance(85)}
            more = self.maybe(30, tolerance_percent=25) | self.maybe(30, version=self.randint(1, 4))
            return {**where, "planned_quantity": self.quantity(), **more}
        if verb == "start":
            return {"quantity": self.quantity(40)}
        if verb == "close":
            return {"reason": "Done"}
        report = {"workshop": order["workshop"] if order and self.chance(95) else self.name("workshop")}
        report |= {"quantity": self.quantity(7)} | self.maybe(20, scrap=self.quantity(2)) | self.maybe(95, lot="A")
        confirmed = self.maybe(40 if person in self.leads else 3, confirmation_number=self.confirmation())
        return report | self.maybe(75, hold_excess=True) | confirmed

    def confirmation(self):
        return f"OP-{self.randrange(6)}"

    def hold(self):
        holds = self.model.books.holds
        waiting = [id for id, hold in holds.items() if hold["open"] or self.chance(15)]
        return self.choice(waiting or [NO_SUCH_ID])

    def confirm(self):
        return {"hold": self.hold(), "confirmation_number": self.confirmation()}

    def decline(self):
        return {"hold": self.hold(), "reason": "Counted twice"}

    def reverse(self):
        return {"transaction": self.choice([*self.model.books.movements, NO_SUCH_ID][-15:]), "reason": "Mistake"}

    def adjust(self):
        lines = [line | {"quantity": self.choice(["", "", "-"]) + line["quantity"]} for line in self.lines()]
        return {"warehouse": self.name("warehouse"), "reason": "Count", "lines": lines}

    def transfer(self):
        source, part, lot, state = self.choice(self.stocked() or [(self.name("warehouse"), None, "", "on_hand")])
        line = self.line(part, 3) | {"lot": lot or "A", "state": state} | self.maybe(40, to_state="inspection")
        return {"from_warehouse": source, "to_warehouse": self.name("warehouse"), "lines": [line]}

    def load_message(self):
        """A load's batches and its EOF come in any order, among other traffic and other loads."""
        if not self.unsent or self.chance(15):
            group = self.new_name("load", 0)
            header = {
                "group": group,
                "warehouse": self.name("warehouse"),
                "scope": self.choice(["partial", "complete"]),
            }
            header |= self.maybe(40, as_of=self.past())
            parts = dict.fromkeys(self.name("part") for _ in range(self.randint(1, 3)))
            self.unsent += [("load.batch", header | {"rows": [self.line(part, 20)]}) for part in parts]
            self.unsent.append(("load.eof", {"group": group, "batches": len(parts)}))
        return self.unsent.pop(self.randrange(len(self.unsent)) if self.chance(30) else 0)
