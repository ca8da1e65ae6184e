"""Lists that could load as something else than they say."""

from datetime import date

import pytest

from tests.formats.reading import places, problems, read, workbook


@pytest.mark.parametrize(
    ("content", "choices"),
    [
        ("Part,On hand,Counted Qty\nA,5,4\n", ["On hand", "Counted Qty"]),
        ("物料编码,库存数量,盘点数量\nA,5,4\n", ["库存数量", "盘点数量"]),
        ("Item,Description,Material,Qty\nA,Bolt,Steel,5\n", ["Item", "Material"]),
        ("Item,Product,Qty\n1,A,5\n", ["Item", "Product"]),
        ("Part,Status,Qty\nA,Unrestricted,5\nA,Blocked,4\n", ["Status"]),
        ("Part,Warehouse ID,Qty\nA,1,5\nA,2,4\n", ["Warehouse ID"]),
        ("Part,Location Code,Qty\nA,X,5\nA,Y,4\n", ["Location Code"]),
    ],
)
def test_a_column_that_could_change_the_stock_is_asked_about(content, choices):
    assert [(each.code, each.choices) for each in problems(content)] == [("ambiguous_file", choices)]


def test_a_status_is_a_state_or_not_as_the_user_says():
    content = "Part,Status,Qty\nA,Blocked,4\n"
    assert read(content, columns={"state": "Status"}).states == ["blocked"]
    assert read(content, columns={"state": ""}).states == []
    assert read("Part,Status,Qty\nA,Active,4\n").stock == [("A", "4")]


@pytest.mark.parametrize("heading", ["Batch ID", "Lot Code", "Lot/Serial Number", "Chargen-Nr."])
def test_a_lot_is_found_however_its_number_is_called(heading):
    assert read(f"Part,{heading},Qty\nA,L1,4\n").lots == ["L1"]


def test_units_are_units_unless_they_are_numbers():
    assert read("Part,Qty,Units\nA,2,BOX\n").units == ["BOX"]
    assert places(problems("Part,Qty,Units\nA,2,18\n")) == [(2, "Units")]


@pytest.mark.parametrize("total", [",Total Qty", ",Report Total", ",Summe Lager 1", ",总数", "Total,-", "Total,2"])
def test_a_total_is_no_part(total):
    assert read(f"No,Part,Qty\n1,A,1\n2,B,4\n{total},5\n").stock == [("A", "1"), ("B", "4")]
    assert places(problems(f"No,Part,Qty\n1,A,1\n2,B,4\n{total},6\n")) == [(4, "Qty")]


def test_a_part_may_begin_like_a_total():
    assert read("Brand,Part,Qty\nShell,A,1\nTotal,Total Quartz,1\n").stock == [("A", "1"), ("Total Quartz", "1")]


def test_where_does_not_pass_over_stock_in_silence():
    assert places(problems("Plant,Part,Qty\nW1,A,1\n,B,4\n,C,0\nW2,A,2\n", where={"Plant": "W1"})) == [(3, "Plant")]
    found = read("Group,Part,Qty\nRaw,A,1\n,B,4\n", where={"Group": "Raw"})
    assert (found.stock, found.file.notes) == ([("A", "1")], ["Left out: stock whose --where column is blank (1 row)."])


def test_stray_quotation_marks_swallow_no_row():
    assert places(problems('Part\tName\tQty\nA\t"Big pipe\t1\nB\tpipe 4"\t2\n')) == [(2, None)]
    assert read('Part,Name,Qty\nA,"Pipe, red\nlong, thin",2\n').stock == [("A", "2")]


def test_a_cost_centre_does_not_show_the_decimal_mark():
    assert problems("Artikel;Menge;Cost Center\nA;1.234;10.20\n")[0].option == "decimal"


def test_a_cell_that_became_a_date_is_no_quantity_and_no_code():
    day, heading = date(2027, 5, 1), ["Part", "Lot", "Qty", "Expiry"]
    spoiled = workbook(Data=[heading, ["A", "L", day], [day, "L", 1], ["A", day, 1]])
    assert places(problems(spoiled)) == [(2, "Qty"), (3, "Part"), (4, "Lot")]

    def in_pieces(book):
        book["Data"]["C2"].number_format = '[Red]#,##0 "days"_);General'

    found = read(workbook(in_pieces, Data=[heading, ["A", "L", 7, day]]))
    assert (found.stock, found.expires_on) == ([("A", "7")], ["2027-05-01"])


def test_an_expiry_may_be_spelled_out_or_not_apply():
    assert read('Part,Qty,Expiry\nA,1,"Mar 30, 2028"\nB,1,N/A\n').expires_on == ["2028-03-30", ""]
