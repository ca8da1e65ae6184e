from tests.posting.steps import outcome, pick


def stored(plant, part):
    return plant.admin.items("parts", q=part)[0]


def test_a_new_part_is_counted_in_pieces_to_six_decimals(plant):
    assert pick(stored(plant, plant.part), "unit", "decimals", "lot_tracked") == ("EA", 6, False)


def test_an_omitted_field_keeps_its_value(plant):
    part = plant.add_part("RESIN", description="Resin", unit="KG", decimals=3, packs={"BAG": "25.5"}, lot_tracked=True)
    plant.add_part("RESIN", description="Clear resin")
    plant.admin.posts("warehouse.upsert", code=plant.warehouse, name="North")
    kept = pick(stored(plant, part), "description", "unit", "decimals", "packs", "lot_tracked")
    assert kept == ("Clear resin", "KG", 3, {"BAG": "25.5"}, True)
    assert pick(plant.admin.items("warehouses", q=plant.warehouse)[0], "name", "organization") == ("North", "ACME")


def test_the_newest_version_stands(plant):
    sent = [("part.upsert", {"number": plant.part, "version": v, "description": f"v{v}"}) for v in (3, 1, 2)]
    assert [*map(outcome, plant.erp.lines(sent))] == ["completed", "stale_version", "stale_version"]
    assert pick(stored(plant, plant.part), "version", "description") == (3, "v3")


def test_unit_and_lot_tracking_are_fixed_once_the_part_has_moved(plant):
    plant.admin.posts("part.upsert", number=plant.part, unit="KG")
    plant.put(1)
    plant.put(-1)
    plant.admin.is_refused("change_not_allowed", "part.upsert", number=plant.part, unit="G")
    plant.admin.is_refused("change_not_allowed", "part.upsert", number=plant.part, lot_tracked=True)
    plant.admin.posts("part.upsert", number=plant.part, unit="KG", lot_tracked=False, description="As before")
