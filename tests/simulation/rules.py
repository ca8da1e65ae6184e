"""What each type of message does to the model's books."""

from decimal import Decimal

from tests.simulation.books import OFFICE, Refused, all_of, need


def describe(record, message):
    sent, stored = message.body.get("version"), record.get("version")
    versioned = None not in (sent, stored) and sent != stored
    need(sent > stored if versioned else message.at >= record.get("described_at", message.at), "stale_version")
    record.update(version=stored if sent is None else sent, described_at=message.at)


def aimed_at_this_order(order, message):
    creation = message.kind + (".upsert" if message.kind == "work_order" else ".create")
    permitted = [m for m in message.predecessors() if not m.code.startswith("forbidden")]
    earlier = any(m.type == creation and m.body["number"] == message.body["number"] for m in permitted)
    need(message.at > order["created_at"] or not earlier, "stale_version")


def upsert_part(books, message, body):
    part = books.records.setdefault(("part", body["number"]), {"decimals": 6, "packs": {}, "lot_tracked": False})
    describe(part, message)
    retracked = body.get("lot_tracked", part["lot_tracked"]) != part["lot_tracked"]
    staged = {at[1] for load in books.loads.values() if not load["applied_at"] for at, n in load["rows"].items() if n}
    need(not (retracked and body["number"] in books.used | staged), "change_not_allowed")
    part.update({name: body[name] for name in ("decimals", "packs", "lot_tracked") if name in body})


def upsert_named(books, message, body):
    describe(books.records.setdefault((message.kind, body["code"]), {}), message)


def create_order(books, message, body):
    if stored := books.records.get((message.kind, body["number"])):
        raise Refused("stale_version" if message.at < stored["created_at"] else "duplicate_document")
    order = {"closed": False, "lines": {}, "created_at": message.at, "version": body.get("version")}
    rewrite_order(books, message, order, body)


def update_order(books, message, body):
    order = books.find(message.kind, body["number"])
    aimed_at_this_order(order, message)
    describe(order, message)
    need(not order["closed"], "document_closed")
    begun = any(line["done"] for line in order["lines"].values())
    need(not begun or body.get("warehouse") in (None, order["warehouse"]), "change_not_allowed")
    rewrite_order(books, message, order, body)


def rewrite_order(books, message, order, body):
    before, old = books.copy(), order["lines"]
    names = [(books.find, kind, body[kind]) for kind in ("warehouse", "carrier") if kind in body]
    amounts = all_of(*names, *[(books.amount, line) for line in body.get("lines", ())])[len(names) :]
    order.update({name: body[name] for name in ("warehouse", "tolerance_percent", "require_stock") if name in body})
    if amounts:
        order["lines"] = {
            line.get("line", str(row)): {**line, "ordered": amount, "done": 0}
            for row, (line, amount) in enumerate(zip(body["lines"], amounts, strict=True), 1)
        }
    for label, was in old.items():
        if was["done"]:
            now = order["lines"].get(label)
            need(now and now["part"] == was["part"], "change_not_allowed")
            need(now["ordered"] >= was["done"] or now["ordered"] == was["ordered"], "change_not_allowed")
            now["done"] = was["done"]
    books.records[message.kind, body["number"]] = order
    for line in order["lines"].values() if order.get("require_stock") else ():
        at = order["warehouse"], line["part"]
        need(books.committed(*at) <= max(books.on_hand(*at), before.committed(*at)), "insufficient_stock")


def close_order(books, message, body):
    order = books.find(message.kind, body["number"])
    need(not order["closed"], "document_closed")
    aimed_at_this_order(order, message)
    order.update(closed=True, described_at=max(message.at, order.get("described_at", message.at)))


def fill_order(books, message, body):
    sign, too_much = (1, "over_receipt") if message.kind == "receive_order" else (-1, "over_shipment")
    order = books.find(message.kind, body["number"])
    need(not order["closed"], "document_closed")
    lines = order["lines"]
    left = {label: line["ordered"] - line["done"] for label, line in lines.items()}
    sent = body.get("lines") or [{"part": lines[label]["part"], "line": label} for label in lines if left[label] > 0]
    need(sent, too_much)
    amounts = all_of(*[(books.amount, each) for each in sent]) if "lines" in body else [left[s["line"]] for s in sent]
    shares = []
    for each, amount in sorted(zip(sent, amounts, strict=True), key=lambda pair: "line" not in pair[0]):
        labels = [label for label in lines if lines[label]["part"] == each["part"] and each.get("line", label) == label]
        need(labels or "line" not in each, "unknown_document")
        for percent in (0, order.get("tolerance_percent", 0)):
            for label in labels:
                room = books.most(each["part"], lines[label]["ordered"], percent) - lines[label]["done"]
                share = min(amount, room - sum(n for taken, n, _ in shares if taken == label))
                if share > 0:
                    shares.append((label, share, lines[label] | each))
                    amount -= share
        need(not amount, too_much)
    stock = [(position(books, order["warehouse"], line), sign * share) for _, share, line in shares]
    books.move(message, stock, (message.kind, body["number"]), [(label, share) for label, share, _ in shares])


def position(books, warehouse, line):
    return warehouse, line["part"], books.lot(line["part"], line.get("lot")), line.get("state", "on_hand")


def counted(books, warehouses, lines):
    """Each line's position in the first warehouse, and its amount."""

    def read(line):
        amount = books.amount(line)
        return position(books, warehouses[0], line), amount

    checks = [(books.find, "warehouse", code) for code in warehouses] + [(read, line) for line in lines]
    return all_of(*checks)[len(warehouses) :]


def adjust(books, message, body):
    books.move(message, counted(books, [body["warehouse"]], body["lines"]))


def transfer(books, message, body):
    taken = counted(books, [body["from_warehouse"], body["to_warehouse"]], body["lines"])
    given = [
        ((body["to_warehouse"], part, lot, line.get("to_state", state)), amount)
        for line, ((_, part, lot, state), amount) in zip(body["lines"], taken, strict=True)
    ]
    need(all(source != target for source, target in zip(taken, given, strict=True)), "invalid_message")
    books.move(message, given + [(at, -amount) for at, amount in taken])


def upsert_work_order(books, message, body):
    where, number = ("part", "workshop", "warehouse"), body["number"]
    order = books.records.get(("work_order", number), {"closed": False, "created_at": message.at})
    describe(order, message)
    need(not order["closed"], "document_closed")
    if "planned" in order and books.work_state(number) != "released":
        need(all(order[name] == body[name] for name in where), "change_not_allowed")
    all_of(*[(books.find, kind, body[kind]) for kind in where])
    planned = books.amount({"part": body["part"], "quantity": body["planned_quantity"]})
    blank = dict.fromkeys(("started", "wip", "good", "scrap", "tolerance_percent"), 0)
    books.records["work_order", number] = blank | order | body | {"planned": planned, "version": order["version"]}


def work_order(books, message, number):
    order = books.find("work_order", number)
    need(message.reaches(order["workshop"]), "forbidden_workshop")
    return order


def work(books, message, number, lot="", **changes):
    order, good = books.records["work_order", number], changes.get("good")
    stock = [((order["warehouse"], order["part"], lot, "on_hand"), good)] if good else []
    books.move(message, stock, ("work_order", number), [(name, n) for name, n in changes.items() if n])


def start(books, message, body):
    order = work_order(books, message, body["number"])
    need(not order["closed"], "document_closed")
    amount = books.amount({"part": order["part"], "quantity": body["quantity"]})
    work(books, message, body["number"], started=amount, wip=amount)


def use_number(books, order, number):
    need((order["workshop"], number) not in books.used, "confirmation_reused")
    books.used.add((order["workshop"], number))


def complete(books, message, body):
    need(message.reaches(body["workshop"]), "forbidden_workshop")
    order, confirmed = work_order(books, message, body["number"]), body.get("confirmation_number")
    books.find("workshop", body["workshop"])
    need(body["workshop"] == order["workshop"], "forbidden_workshop")
    need(not confirmed or message.roles == {"shift_lead"}, "forbidden_role")
    need(not order["closed"], "document_closed")
    good, scrap = (books.amount({"part": order["part"], "quantity": body.get(n, 0)}) for n in ("quantity", "scrap"))
    lot = books.lot(order["part"], body.get("lot"))
    room = books.most(order["part"], order["planned"], order["tolerance_percent"]) - order["good"]
    within = min(good, max(room, 0))
    need(within == good or confirmed or body.get("hold_excess"), "over_plan_unconfirmed")
    if confirmed:
        use_number(books, order, confirmed)
    need(within + scrap <= order["wip"], "insufficient_wip")
    if within < good and not confirmed:
        books.holds[message.id] = {"order": body["number"], "lot": lot, "quantity": good - within, "open": True}
        good = within
    work(books, message, body["number"], lot, good=good, scrap=scrap, wip=-min(order["wip"], good + scrap))


def decide_hold(books, message, body):
    hold = books.holds.get(body["hold"])
    need(hold, "unknown_document")
    order = work_order(books, message, hold["order"])
    need(hold["open"], "document_closed")
    hold["open"] = False
    if message.type == "over_plan.confirm":
        use_number(books, order, body["confirmation_number"])
        work(
            books, message, hold["order"], hold["lot"], good=hold["quantity"], wip=-min(order["wip"], hold["quantity"])
        )


def close_work_order(books, message, body):
    order = work_order(books, message, body["number"])
    aimed_at_this_order(order, message)
    close_order(books, message, body)
    need(not books.held(body["number"]), "hold_open")
    work(books, message, body["number"], wip=-order["wip"])


def reverse(books, message, body):
    """The generator names only completed movements, and ids that do not exist."""
    movement = books.movements.get(body["transaction"])
    need(movement, "unknown_document")
    order = books.records[movement["order"]] if "workshop" in movement else None
    need(not order or message.reaches(movement["workshop"]), "forbidden_workshop")
    need(message.roles <= OFFICE or movement["type"] in ("work_order.complete", "over_plan.confirm"), "forbidden_role")
    need(body["transaction"] not in books.used, "already_reversed")
    books.used.add(body["transaction"])
    hold = books.holds.get(body["transaction"], {})
    need(
        movement["type"] != message.type and (movement["stock"] or movement["changes"] or hold.get("open")),
        "change_not_allowed",
    )
    hold["open"] = False
    if order:
        need(order["wip"] >= dict(movement["changes"]).get("wip", 0), "insufficient_wip")
    stock, changes = ([(what, -amount) for what, amount in movement[part]] for part in ("stock", "changes"))
    books.move(message, stock, movement["order"], changes)
    if order and movement["type"] == "work_order.close":
        order["closed"] = False
    elif order and order["closed"]:
        order["wip"] = 0


def load_of(books, message):
    blank = {"rows": {}, "batches": 0, "expected": None, "applied_at": None, "scope": None, "warehouse": None}
    opened = min(each.at for each in message.group())
    return books.loads.setdefault(message.body["group"], blank | {"opened": opened})


def stage_batch(books, message, body):
    load = load_of(books, message)
    for at, amount in counted(books, [body["warehouse"]], body["rows"]):
        load["rows"][at] = load["rows"].get(at, Decimal(0)) + amount
    as_of = message.stated("as_of")
    load.update(scope=body["scope"], warehouse=body["warehouse"], as_of=min(as_of, load.get("as_of", as_of)))
    load["batches"] += 1
    apply_if_whole(books, message, load)


def end_load(books, message, body):
    load = load_of(books, message)
    load["expected"] = body["batches"]
    apply_if_whole(books, message, load)


def apply_if_whole(books, message, load):
    if load["batches"] == load["expected"]:
        load["applied_at"] = message.now()
        for at in {*books.stock, *load["rows"]}:
            if books.covering_load(at) is load:
                books.level(at, load)


FLOOR = OFFICE | {"operator", "shift_lead"}
# type: its rule, who may send it, and whether it wakes
RULES = {
    "part.upsert": (upsert_part, OFFICE, True),
    **{f"{kind}.upsert": (upsert_named, OFFICE, True) for kind in ("warehouse", "carrier", "workshop")},
    **{
        f"{kind}_order.{verb}": (rule, OFFICE, True)
        for kind in ("receive", "shipping")
        for verb, rule in (("create", create_order), ("update", update_order), ("close", close_order))
    },
    "receive_order.receive": (fill_order, OFFICE, False),
    "shipping_order.ship": (fill_order, OFFICE, False),
    "stock.adjust": (adjust, OFFICE, False),
    "stock.transfer": (transfer, OFFICE, False),
    "work_order.upsert": (upsert_work_order, OFFICE, True),
    "work_order.start": (start, FLOOR, False),
    "work_order.complete": (complete, FLOOR, False),
    "over_plan.confirm": (decide_hold, {"shift_lead"}, False),
    "over_plan.decline": (decide_hold, {"shift_lead"}, False),
    "work_order.close": (close_work_order, OFFICE | {"shift_lead"}, True),
    "transaction.reverse": (reverse, OFFICE | {"shift_lead"}, False),
    "load.batch": (stage_batch, OFFICE, True),
    "load.eof": (end_load, OFFICE, False),
}
