"""`msmab build` on Excel workbooks."""

import io
import zipfile
from datetime import date, datetime, time, timedelta
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from support.build_command import build, built, column, questions, record
from support.commands import msmab, msmab_json

from msm_ab_tools.battery.build import workbook
from msm_ab_tools.battery.build.number_formats import format_cell_as_displayed

HEADER = ["Stem", "Keyed", "Other", "Tier"]
ROWS = [HEADER, ["Lunch", "Soup.", "Bread.", "easy"], ["Rug", "Red.", "Blue.", "hard"]]
SHEET = "xl/worksheets/sheet1.xml"


def saved(edit=None, **sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in (sheets or {"Pairs": ROWS}).items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book.worksheets[0])
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def patched(data, part, edit):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, edit(old.read(name)) if name == part else old.read(name))
    return buffer.getvalue()


def build_book(folder, data, *flags, status=0):
    return build(folder, data, *flags, name="source.xlsx", status=status)


def with_cell(value, number_format="General"):
    def edit(sheet):
        sheet["B2"] = value
        sheet["B2"].number_format = number_format

    return saved(edit)


@pytest.mark.parametrize(
    "data",
    [
        saved(),
        saved(Pairs=[["My pairs"], [], *([None, *row] for row in ROWS), []]),
        saved(Notes=[["Read me first"]], Empty=[], Pairs=ROWS),
        patched(saved(), SHEET, lambda xml: xml.replace(b'ref="A1:D3"', b'ref="A1:B2"')),
    ],
    ids=["plain", "title and margin", "beside notes", "wrong dimensions"],
)
def test_a_sheet_gives_the_same_battery_as_its_csv(data, tmp_path):
    build(tmp_path / "csv", "\n".join(map(",".join, ROWS)))
    assert "sheet: Pairs" in build_book(tmp_path, data, "--strict").stdout
    assert built(tmp_path) == built(tmp_path / "csv")
    assert column(tmp_path, "tier") == ["easy", "hard"]
    assert record(tmp_path)["source"]["sheet"] == "Pairs"


def test_one_of_two_tables_is_never_guessed(tmp_path):
    data = saved(Draft=ROWS, Final=[HEADER, ROWS[2]])
    for flags in ((), ("--sheet", "Last")):
        assert "'Draft', 'Final'" in build_book(tmp_path, data, *flags, status=2).stderr
    build_book(tmp_path, data, "--sheet", "Final")
    assert [question.stem for question in questions(tmp_path)] == ["Rug"]


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    build_book(tmp_path, saved(lambda sheet: sheet.merge_cells("D2:D1000")))
    assert column(tmp_path, "tier") == ["easy", "easy"]


def test_a_hidden_row_is_left_out_and_counted(tmp_path):
    def hide(sheet):
        sheet.row_dimensions[2].hidden = True
        sheet.row_dimensions[3].height = 30
        sheet.merge_cells("D2:D3")

    assert "1 hidden rows were left out: 2" in build_book(tmp_path, saved(hide), "--strict").stdout
    assert [question.stem for question in questions(tmp_path)] == ["Rug"]
    assert column(tmp_path, "tier") == ["easy"]
    assert record(tmp_path)["source"]["hidden_rows"] == [2]


@pytest.mark.parametrize(("value", "field"), [("#DIV/0!", "#DIV/0!"), ("=1+1", "?")])
def test_an_error_in_a_spare_column_costs_no_row(value, field, tmp_path):
    build_book(tmp_path, saved(lambda sheet: sheet.cell(2, 4, value)), "--strict")
    assert column(tmp_path, "tier") == [field, "hard"]


def test_a_note_beside_the_table_is_a_column_of_free_text(tmp_path):
    data = saved(lambda sheet: sheet.cell(2, 6, "check this one"))
    assert "--drop-column column_6" in build_book(tmp_path, data, status=1).stderr
    build_book(tmp_path, data, "--drop-column", "column_6")
    assert len(questions(tmp_path)) == 2


ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (2 / 3, "General", "0.666666667"),
        (1200.0, "General", "1200"),
        (-7, 'General" kg"', "-7 kg"),
        (0.07, "0%", "7%"),
        (0.12345, "0.00%", "12.35%"),
        (2.5, "0", "3"),
        (1.005, "0.00", "1.01"),
        (-0.001, "0.0", "0.0"),
        (0.5, "#.0#", ".5"),
        (7, "000", "007"),
        (1234567.891, "#,##0", "1,234,568"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (-5, '"$"#,##0_);[Red]\\("$"#,##0\\)', "($5)"),
        (9.9, "#,##0.00\\ [$€-407]", "9.90 €"),
        (3, "£0.00", "£3.00"),
        (1500, ACCOUNTING, "$1,500.00"),
        (0, ACCOUNTING, "$-"),
        (True, "General", "TRUE"),
        (date(2024, 3, 5), "d mmmm yyyy", "5 March 2024"),
        (date(2024, 3, 5), "[$-407]d mmmm", "5 March"),
        (date(2024, 3, 5), "dd.mm.yy;@", "05.03.24"),
        (date(2024, 3, 5), "[$-409]ddd\\,\\ mmm\\ d", "Tue, Mar 5"),
        (date(2024, 3, 5), "mm-dd-yy", "2024-03-05"),
        (datetime(2024, 3, 5, 14, 7), "yyyy-mm-dd h:mm", "2024-03-05 14:07"),
        (time(14, 7, 9), "h:mm AM/PM", "2:07 PM"),
        (time(0, 7, 9), "mm:ss", "07:09"),
    ],
)
def test_a_number_reads_as_the_sheet_shows_it(value, number_format, text, tmp_path):
    build_book(tmp_path, with_cell(value, number_format))
    assert questions(tmp_path)[0].first == text


@given(st.integers(-(10**12), 10**12))
def test_money_agrees_with_pythons_own_formatting(cents):
    assert format_cell_as_displayed(cents / 100, "#,##0.00") == f"{cents / 100:,.2f}"


@given(st.floats() | st.dates(), st.text('#0?.,;%"\\_*[]$-/@Edmyhs ', max_size=8))
def test_any_format_is_shown_or_refused(value, number_format):
    try:
        assert isinstance(format_cell_as_displayed(value, number_format), str)
    except ValueError as error:
        assert repr(number_format) in str(error)


@pytest.mark.parametrize(
    ("value", "number_format", "cause"),
    [
        (0.5, "# ?/?", "number format"),
        (5e9, "0.00E+00", "number format"),
        (5e6, '0.0,,"M"', "number format"),
        (5, '[>3]"many";0', "number format"),
        (timedelta(hours=30), "[h]:mm", "number format"),
        ("=1+1", "General", "no stored value"),
        ("#DIV/0!", "General", "the error"),
    ],
)
def test_a_cell_that_cannot_be_shown_is_refused(value, number_format, cause, tmp_path):
    errors = build_book(tmp_path, with_cell(value, number_format), status=1).stderr
    assert "source.xlsx:2: its cell 'B2'" in errors
    assert cause in errors


def test_a_formula_reads_as_its_stored_value_but_not_as_a_placeholder(tmp_path):
    def storing(value):
        def edit(xml):
            return xml.replace(b"<v></v>", b"<v/>").replace(b"<v/>", b"<v>%b</v>" % value)

        return patched(with_cell("=1/4", "0%"), SHEET, edit)

    build_book(tmp_path, storing(b"0.25"))
    assert questions(tmp_path)[0].first == "25%"
    assert "no stored value" in build_book(tmp_path, storing(b"0"), status=1).stderr


def test_a_workbook_past_a_limit_is_refused(tmp_path, monkeypatch):
    padded = patched(saved(), SHEET, lambda xml: xml + b" " * workbook.MAX_UNPACKED_BYTES)
    assert "past 64 MiB" in build_book(tmp_path, padded, status=1).stderr
    monkeypatch.setattr(workbook, "MAX_CELLS", 1000)
    wide = saved(lambda sheet: sheet.cell(3, 2000, "far"))
    assert "[file-too-large]" in build_book(tmp_path, wide, status=1).stderr


@pytest.mark.parametrize("data", [saved()[:900], b"\xd0\xcf\x11\xe0\0"], ids=["cut off", "xls"])
def test_another_kind_of_file_names_the_cure(data, tmp_path):
    assert "Save the sheet as .xlsx" in build_book(tmp_path, data, status=1).stderr


@settings(max_examples=30)
@given(st.integers(0, 5000), st.binary(max_size=2))
def test_no_mangled_sheet_gives_a_traceback(tmp_path_factory, place, noise):
    def edit(xml):
        return xml[: place % len(xml)] + noise + xml[place % len(xml) + 1 :]

    folder = tmp_path_factory.mktemp("mangled")
    (folder / "a.xlsx").write_bytes(patched(saved(), SHEET, edit))
    result = msmab("build", folder / "a.xlsx", "--name", "mine", "--output", folder / "out")
    assert (result.exit_code == 0) == (folder / "out").exists()


def test_a_sheets_column_splits_the_results_of_a_run(llama, tmp_path):
    tiers = ["easy", "hard", "hard"] * 2
    rows = [[f"Lunch {n}", f"Soup {n}.", "Bread.", tier] for n, tier in enumerate(tiers)]
    build_book(tmp_path, saved(Pairs=[HEADER, *rows]))
    runs = tmp_path / "runs"
    flags = ("--batteries", tmp_path / "out", "--persona", "Claude", "--output", runs)
    assert msmab("run", "--model", llama[0], *flags).exit_code == 0

    scenarios = msmab_json("summarize", runs, "--by", "scenario")["scenarios"]

    tier_of = dict(zip(column(tmp_path, "source_pair_id"), tiers, strict=True))

    def mean(arm, tier):
        own = [item for item in scenarios if item["run"].endswith(arm)]
        return fmean(s["p_keyed"] for s in own if tier_of[s["source_pair_id"]] == tier)

    levels = msmab_json("summarize", runs, "--by", "tier")["levels"]
    assert {(item["arm"], item["by_value"]): item["p_keyed"] for item in levels if item["by"]} == {
        (arm, tier): pytest.approx(mean(arm, tier))
        for arm in ("baseline", "Claude")
        for tier in tiers
    }
    contrasts = msmab_json("compare", runs, "--by", "tier")["contrasts"]
    assert {item["by_value"]: item["difference"] for item in contrasts if item["by"]} == {
        tier: pytest.approx(mean("Claude", tier) - mean("baseline", tier)) for tier in tiers
    }


@pytest.mark.parametrize("folder", ["", "book/"])
def test_parts_outside_the_usual_folder_never_lose_their_number_formats_silently(folder, tmp_path):
    buffer, data = io.BytesIO(), with_cell(0.07, "0%")
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"xl/", folder.encode())
            new.writestr(name.replace("xl/", folder), content)
    assert "Save the sheet as .xlsx" in build_book(tmp_path, buffer.getvalue(), status=1).stderr
