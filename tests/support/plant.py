"""Master data with codes of its own, so that tests can share one server."""

import uuid
from functools import cached_property


class Plant:
    def __init__(self, server):
        self.server = server
        self.suffix = uuid.uuid4().hex[:8]
        self.warehouse, self.workshop, self.carrier, self.part = map(self.code, ("WH", "SHOP", "ROAD", "PART"))
        self.admin = server.sender(self.code("admin"), "admin")
        made = self.admin.lines(
            [
                ("warehouse.upsert", {"code": self.warehouse, "organization": "ACME"}),
                ("workshop.upsert", {"code": self.workshop}),
                ("carrier.upsert", {"code": self.carrier}),
                ("part.upsert", {"number": self.part}),
            ]
        )
        assert {each["status"] for each in made} == {"completed"}, made

    def code(self, name):
        return f"{name}-{self.suffix}"

    @cached_property
    def erp(self):
        return self.server.sender(self.code("erp"), "partner")

    @cached_property
    def supervisor(self):
        return self.server.sender(self.code("supervisor"), "supervisor")

    @cached_property
    def operator(self):
        return self.server.sender(self.code("operator"), "operator", self.workshop)

    @cached_property
    def lead(self):
        return self.server.sender(self.code("lead"), "shift_lead", self.workshop)

    def line(self, quantity, **more):
        return {"part": self.part, "quantity": quantity, **more}

    def add_part(self, name, **fields):
        self.admin.posts("part.upsert", number=self.code(name), **fields)
        return self.code(name)

    def put(self, quantity, **line):
        """Adjust the plant's stock."""
        return self.admin.posts(
            "stock.adjust", warehouse=self.warehouse, reason="Count", lines=[self.line(quantity, **line)]
        )

    def on_hand(self, part=None):
        return self.admin.on_hand(self.warehouse, part or self.part)

    def work_order(self, planned=100, started=100, name="MO", **fields):
        number = self.code(name)
        order = {"part": self.part, "workshop": self.workshop, "warehouse": self.warehouse, **fields}
        self.admin.posts("work_order.upsert", number=number, planned_quantity=planned, **order)
        if started:
            self.admin.posts("work_order.start", number=number, quantity=started)
        return number
