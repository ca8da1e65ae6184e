"""The model's books, and what each message does to them. Nothing here comes from Stockpost.

Slow and plain on purpose: a rule changes a copy of the books as it goes, and a refusal throws the copy away.
Commitments, totals and states are never stored; they are worked out from lines and movements when asked for.
"""

import pickle
from dataclasses import dataclass, field
from decimal import Decimal
from math import floor

OFFICE = {"partner", "supervisor", "admin"}


class Refused(Exception):
    def __init__(self, code, *missing):
        self.code, self.missing = code, set(missing)


def need(condition, code, *missing):
    if not condition:
        raise Refused(code, *missing)


def all_of(*checks):
    """Run every check. The first fault gives the code, and all of them the missing records."""
    results, faults = [], []
    for check, *arguments in checks:
        try:
            results.append(check(*arguments))
        except Refused as fault:
            faults.append(fault)
    if faults:
        raise Refused(faults[0].code, *[record for fault in faults for record in fault.missing])
    return results


@dataclass
class Books:
    records: dict = field(default_factory=dict)  # by (kind, code): master data and orders
    stock: dict = field(default_factory=dict)  # by (warehouse, part, lot, state)
    movements: dict = field(default_factory=dict)  # by transaction id
    holds: dict = field(default_factory=dict)  # by transaction id
    loads: dict = field(default_factory=dict)  # by group
    used: set = field(default_factory=set)  # confirmation numbers, reversed ids, and parts that have moved

    def copy(self):
        return pickle.loads(pickle.dumps(self))  # several times quicker than deepcopy

    def find(self, kind, code):
        refusal = "unknown_document" if kind.endswith("_order") else f"unknown_{kind}"
        need((kind, code) in self.records, refusal, (kind, code))
        return self.records[kind, code]

    def all(self, kind):
        return {code: record for (own, code), record in self.records.items() if own == kind}

    def amount(self, line):
        part = self.find("part", line["part"])
        unit = line.get("unit", "EA")
        need(unit == "EA" or unit in part["packs"], "unknown_unit")
        quantity = Decimal(line["quantity"]) * part["packs"].get(unit, 1)
        need(quantity == round(quantity, part["decimals"]), "too_precise")
        return quantity

    def lot(self, part, lot):
        tracked = self.find("part", part)["lot_tracked"]
        need(lot or not tracked, "lot_required")
        return lot if tracked else ""

    def most(self, part, quantity, percent):
        steps = 10 ** self.find("part", part)["decimals"]
        return quantity + Decimal(floor(quantity * percent / 100 * steps)) / steps

    def on_hand(self, warehouse, part):
        return sum(n for (w, p, _, state), n in self.stock.items() if (w, p, state) == (warehouse, part, "on_hand"))

    def committed(self, warehouse, part):
        orders = [o for o in self.all("shipping_order").values() if o["warehouse"] == warehouse and not o["closed"]]
        return sum(
            line["ordered"] - line["done"] for o in orders for line in o["lines"].values() if line["part"] == part
        )

    def held(self, number):
        return sum(hold["quantity"] for hold in self.holds.values() if hold["order"] == number and hold["open"])

    def work_state(self, number):
        order = self.records["work_order", number]
        if order["closed"]:
            return "closed"
        if order["good"]:
            return "completed" if order["good"] >= order["planned"] else "partly_completed"
        return "pending_report" if order["started"] or self.held(number) else "released"

    def covering_load(self, position):
        def covers(load):
            states = {"on_hand", *[state for *_, state in load["rows"]]}
            whole = load["scope"] == "complete" and load["warehouse"] == position[0] and position[3] in states
            return load["applied_at"] and (whole or position in load["rows"])

        return max(filter(covers, self.loads.values()), key=lambda load: (load["as_of"], load["opened"]), default=None)

    def level(self, position, load):
        since = [movement for movement in self.movements.values() if movement["at"] > load["as_of"]]
        level = max(0, load["rows"].get(position, 0) + sum(n for m in since for at, n in m["stock"] if at == position))
        if level != self.stock.get(position, 0):
            self.used.add(position[1])
        self.stock[position] = level

    def move(self, message, stock=(), order=None, changes=()):
        """`changes` are amounts added to the order's totals, or to its lines."""
        at = message.occurred_at
        self.movements[message.id] = {
            "type": message.type,
            "at": at,
            "stock": stock,
            "order": order,
            "changes": changes,
        }
        if order and order[0] == "work_order":  # an order that is wound back to released can change workshop
            self.movements[message.id]["workshop"] = self.records[order]["workshop"]
        for name, amount in changes:
            if order[0] == "work_order":
                self.records[order][name] += amount
                self.used.add(self.records[order]["part"])
            else:
                self.records[order]["lines"][name]["done"] += amount
        for position, quantity in stock:
            self.stock[position] = self.stock.get(position, 0) + quantity
            self.used.add(position[1])
        for position in dict(stock):
            load = self.covering_load(position)
            need(self.stock[position] >= 0 or (load and at <= load["as_of"]), "insufficient_stock")
            if load and at <= load["applied_at"]:
                self.level(position, load)
