"""What the tests of operations share."""

import json
import os
import sys
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

KILLS = int(os.environ.get("STOCKPOST_KILLS", "3"))
LONG = KILLS >= 100
SEED = int(os.environ.get("STOCKPOST_SEED", "1"))


def faulty(fault):
    """The command for a server with one of the faults in faults.py."""
    return [sys.executable, str(Path(__file__).with_name("faults.py")), fault]


def adjustment(plant, quantity=1, **more):
    return {"warehouse": plant.warehouse, "reason": "Count", "lines": [plant.line(quantity)], **more}


def envelope(type, key, body):
    return json.dumps({"type": type, "body": body} | ({"key": key} if key else {})).encode()


def adjusting(plant, key, quantity=1, **more):
    return envelope("stock.adjust", key, adjustment(plant, quantity, **more))


def sterling_adjustment(plant, quantity):
    item = f'ShipNode="{plant.warehouse}" ItemID="{plant.part}" AdjustmentType="ADJUSTMENT" Quantity="{quantity}"'
    return f'<Items><Item {item} SupplyType="ONHAND" ReasonCode="COUNT"/></Items>'.encode()


def sterling_items(plant, quantity, attributes=""):
    supplies = f'<Supplies><Supply SupplyType="ONHAND" Quantity="{quantity}"/></Supplies>'
    root = f'Items ShipNode="{plant.warehouse}" CompleteInventoryFlag="N" {attributes}'
    return f'<{root}><Item ItemID="{plant.part}">{supplies}</Item></Items>'.encode()


def sent_by(plant, sender):
    """Its messages, oldest first."""
    return plant.admin.items("transactions", sender=sender.name, direction="inbound", order="oldest")


def metric(client, name, **labels):
    """None if there is no such sample."""
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return next((sample.value for sample in samples if labels.items() <= sample.labels.items()), None)
