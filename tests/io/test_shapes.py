"""Headers, footers, separators, encodings and words among the numbers."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from unmar import DataWarning, InputError, read_table

VALUES = np.random.default_rng(0).normal(50, 9, (40, 3)).round(2)
TIMES = pd.date_range("2024-05-13", periods=40, freq="h")


def read(text, saved_as="utf-8", **options):
    return read_table(io.BytesIO(text.encode(saved_as)), **options)


def body(line="{t},{a},{b},{c}"):
    rows = zip(TIMES, VALUES, strict=True)
    return "".join(
        line.format(i=i, t=t, a=a, b=b, c=c) + "\n" for i, (t, (a, b, c)) in enumerate(rows)
    )


STATION = (
    '"LOG","Hill","M7","8812","M7.2","hill.prog"\n'
    '"time","n","u","v","w"\n"-","-","m/s","m/s","m/s"\n'
)
RULED = "{i:3}{a:10.2f}{b:10.2f}{c:10.2f}"
SHAPES = {
    "station line": (STATION + '"","","Avg","Avg","Max"\n' + body("{t},{i},{a},{b},{c}"), "u v w"),
    "field widths": (
        "# c\n" * 400 + "t\tu\tv\tw\n20d\t9n\t9n\t9s\n" + body("{t}\t{a}\t{b}\t{c}"),
        "u v w",
    ),
    "row for the index": ("field,u,v,w\nticker,Z,Z,Z\nDate,,,\n" + body(), "u v w"),
    "two levels": ("field,u,u,v\nticker,Y,Z,Y\nDate,,,\n" + body(), "u_Y u_Z v_Y"),
    "merged groups": (",in,,out\ntime,u,v,u\n" + body(), "in_u in_v out_u"),
    "declared separator": ("sep=;\nt;u;v;w\nt,u,v,w\n" + body("{t};{a};{b};{c}"), "u v w"),
    "one name over two columns": (
        "Date and time,u,v,w\n" + body("{t:%F},{t:%T},{a},{b},{c}"),
        "u v w",
    ),
    "commented header": ("# u v w\n" + body("{a} {b} {c}"), "u v w"),
    "other comment marks": ("% u, v, w\n" + body("{a} {b} {c}"), "u v w"),
    "no-break spaces": ("u\u00a0v\u00a0w\n" + body("{a} {b} {c}"), "u v w"),
    "dashes for units": ("k,u,v,w\n,-,-,-\n" + body("k{i},{a},{b},{c}"), "u v w"),
    "lists of unequal length": (
        "ids,u,v,w\n" + body("x;{i},{a},{b},{c}").replace("x;1", "x" + ";123456" * 30),
        "u v w",
    ),
    "one unit for all": ("k,u,v,w\n,Metric tonnes,,\n" + body("k{i},{a},{b},{c}"), "u v w"),
    "padded title": ("Bench\0\0\0\0\0\0\nt,u,v,w\n" + body(), "u v w"),
    "lists in a tab file": (
        "ids\tu\tv\tw\n" + body("{i}1;22345;{i}333;44444,5\t{a}\t{b}\t{c}"),
        "u v w",
    ),
    "flags": ("t,u,v,w\n" + body("{t},{a} p,{b}*,{c}").replace("*", "", 30), "u v w"),
    "units": ("t,u,v,w\n" + body("{t},{a} °C,{b}%,{c} kWh"), "u v w"),
    "line breaks": ("u,v,w,note\n" + body('{a},{b},{c},"see\nthe log, page {i}"'), "u v w"),
    "footnotes": (
        "k,u,v,w\n"
        + body("k{i},{a},{b},{c}")
        + '\nNotes:\n1,"Without the\nislands."\n2,Revised.\n',
        "u v w",
    ),
    "statistics": ("t,u,v,w\n" + body() + "Minimum,1,2,3\nMaximum,4,5,6\n", "u v w"),
    "labelled statistics": (
        "k,u,v,w\n" + body("k{i},{a},{b},{c}") + "Min,1,2,3\nSD,4,5,6\n* without k7,,,\n",
        "u v w",
    ),
    "numbered columns": ("k,u,v,w\n(1),(2),(3),(4)\n" + body("k{i},{a},{b},{c}"), "u v w"),
    "legend with numbers": (
        "u = bearing (0=north, 90=east, 180=south)\n" * 9
        + "\n# n,u,v,w\n\n"
        + body("{i},{a},{b},{c}"),
        "u v w",
    ),
    "site above the header": (
        "Source,Place,Zone,Height,Units\nModel,-,-7,1820,W\nYear,u,v,w,\n"
        + body("2020,{a},{b},{c},"),
        "u v w",
    ),
    "long records above": (
        "DESIGN,1,2,3,4,5,6\nGROUND,7,8,9,1,2\nNOTE a\nNOTE b\nNOTE c\n" + body("{a},{b},{c}"),
        "column_1 column_2 column_3",
    ),
    "comments with numbers": (
        "# span 0 = 2.5 to 9.5\n" * 90 + "*END*\n" + body("{a} {b} {c}"),
        "column_1 column_2 column_3",
    ),
    "names of two words": (
        " no     air t    soil t      rain\n" + body(RULED),
        "air_t soil_t rain",
    ),
    "remarks": (
        " no         u         v         w\n" + body(RULED).replace("\n 39", "  not checked\n 39"),
        "u v w",
    ),
    "range above, marker below": (
        " 0 39\n" + body(RULED) + "  -99.9\nOur count\n",
        "column_2 column_3 column_4",
    ),
    "example below": (
        "no u v w\n" + body(RULED) + "\nExample : a value of 40 means 0.4 deg\n",
        "u v w",
    ),
    "names in two lines": (",hi,lo,lo\ntime,t,t,rh\n" + body(), "hi_t lo_t lo_rh"),
    "total without a name": ("t,u,v,w\n" + body() + ",{},{},{}\n".format(*VALUES.sum(0)), "u v w"),
    "joined files": (
        "t,u,v,w\ns,m,m,m\n" + body().replace("2024-05-14 00", "t,u,v,w\ns,m,m,m\n2024-05-14 00"),
        "u v w",
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_table_is_found_with_its_names(shape):
    text, names = SHAPES[shape]
    table = read(text)
    assert [name.replace(" ", "_") for name in table.columns] == names.split()
    np.testing.assert_array_equal(table, VALUES)


@pytest.mark.parametrize(("shape", "line"), [("station line", 2), ("row for the index", 1)])
def test_rows_of_units_are_skipped_below_a_given_header(shape, line):
    pd.testing.assert_frame_equal(read(SHAPES[shape][0], header=line), read(SHAPES[shape][0]))


@pytest.mark.parametrize("length", [30, 700, 6000])
def test_the_answer_does_not_depend_on_the_length(length):
    rows = [
        f"r{i},{i % 13}.5,{i % 7 if i % 9 == 0 else 'MM'},MM,{900 + i % 11}," for i in range(length)
    ]
    rows[3] += "Logged"
    rows[-4] += ",,"
    rows[-1] = "last,MM,MM,MM,MM,"
    table = read("\n".join(["k,a,b,never,c,event", *rows]))
    assert list(table.columns) == ["a", "b", "c"]
    assert table.count().tolist() == [length - 1, len(range(0, length - 1, 9)), length - 1]
    assert any('"MM" taken as gaps' in note for note in table.attrs["notes"])


@pytest.mark.parametrize("blanks", [[0, 7, 39], range(1, 36)])
def test_blank_cells_of_fixed_width_do_not_move_their_neighbours(blanks):
    values = VALUES.copy()
    values[blanks, 1] = np.nan
    lines = (RULED.format(i=i, a=a, b=b, c=c) for i, (a, b, c) in enumerate(values))
    table = read("\n".join([" no         u         v         w", *lines]).replace("nan", "   "))
    np.testing.assert_array_equal(table[["u", "v", "w"]], values)


def test_replicates_under_their_groups_are_names():
    table = read(",wet,,dry,\ngene,1,2,1,2\n" + body("g{i},{a},{b},{c},{a}"))
    assert list(table.columns) == ["wet 1", "wet 2", "dry 1", "dry 2"]


def test_blocks_whose_headers_mostly_agree_are_one_table():
    blocks = (f"site,t,by,{x}_flow\n" + body(x + ",{t},me,{a}") for x in ("north", "south"))
    with pytest.warns(DataWarning, match="Row 42 repeats the header"):
        assert read("".join(blocks), pivot=False).shape == (80, 1)


@pytest.mark.parametrize(
    ("line", "remark"),
    [
        ("{t},{a},{b},{c}", "Pump restarted"),
        ("{t},{a},{b},{c}", "Gain=,30"),
        ("{t},{a},{b},{c}", "2024-05-13 05:30:00,Filter changed"),
        ("{i},{a},{b},{c}", "Remark=,door open"),
        ("{i} {a} {b} {c}", "restart 2"),
    ],
)
def test_remarks_between_records_are_no_records(line, remark):
    lines = body(line).splitlines()
    header = line.replace("{", "").replace("}", "").replace("i", "n")
    table = read("\n".join([header, *lines[:6], remark, *lines[6:30], remark, *lines[30:]]))
    np.testing.assert_array_equal(table, VALUES)
    assert "Rows that hold remarks, and are not analysed: 8, 33." in table.attrs["notes"]


def test_remarks_right_below_the_header_do_not_hide_it():
    assert list(read("t,u,v,w\n" + "Warming up\n" * 4 + body()).columns) == ["u", "v", "w"]


def test_a_narrower_second_table_is_not_taken_for_a_remark():
    with pytest.raises(InputError, match="mixes numbers and text"):
        read("t,u,v,w\n" + body() + "when,depth\n" + body("{t},{a}")[:99] + "\n" + body())


def test_a_few_words_that_recur_are_gaps():
    words = "".join(f"2024-06-01 00:00:00,{x},1,2\n" for x in ["ice", "dry"] * 2)
    assert read("t,u,v,w\n" + body() + words).count().tolist() == [40, 44, 44]


def test_cells_with_several_prefixes_are_read_in_one_unit():
    table = read(
        "k,n,used,wait,x\na,950,512 MiB,1.5 s,1\nb,1.5K,2 GiB,20 ms,5\nc,2M,3 MiB,7 ms,2\n"
    )
    np.testing.assert_allclose(table, [[950, 512, 1500, 1], [1500, 2048, 20, 5], [2e6, 3, 7, 2]])
    assert "The cells of used have several prefixes: read in MiB." in table.attrs["notes"]


def test_stars_are_gaps_and_flags_are_noted():
    table = read("geo\t2019\t2020\nA\t: c\t5 b\nB\t7\t***\nC\t8\t9 ep\n")
    np.testing.assert_array_equal(table, [[np.nan, 5], [7, np.nan], [8, 9]])
    assert "dropped from after the numbers in 3 cells" in table.attrs["notes"][-1]


@pytest.mark.parametrize("cells", [(">100", ">100"), ("5 k", "6 k"), ("5 mg", "7"), ("ice", "dry")])
def test_words_that_say_something_of_a_value_are_refused(cells):
    with pytest.raises(InputError, match="mixes numbers and text"):
        read("t,u,v,w\n" + body() + "".join(f"2024-06-01 00:00:00,{x},1,2\n" for x in cells))


def test_a_word_among_a_few_levels_is_a_label():
    table = read(
        "u,dose\n" + "".join(f"{i % 7}.5,{['control', 5, 10][i % 3]}\n" for i in range(30))
    )
    assert (list(table.columns), table.index[0]) == (["u"], "control")


def test_last_rows_with_only_a_label_are_rows():
    assert len(read("k,u,v,w\n" + body("k{i},{a},{b},{c}") + "k40,,,\nspare,,,\n")) == 42
    assert len(read("k,u,v,w\n" + body("k{i},{a},{b},{c}") + "Source: our count,,,\n")) == 40


@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize(
    ("name", "encoding", "guessed"),
    [
        *[("Größe (µm²)", x, True) for x in ("cp1252", "utf-16", "utf-16-be", "utf-32")],
        ("ÉTÉ CRÉÉ €", "cp1252", True),
        ("δ¹³C ‰ →", "utf-8", True),
        ("수온", "cp949", False),
        ("平均気温", "cp932", False),
        ("Ветер", "cp1251", False),
    ],
)
def test_an_encoding_is_found_or_asked_for(name, encoding, guessed, copies):
    text = f"t,{name},v,w\n" + body() * copies
    if not guessed:
        with pytest.raises(InputError, match="`encoding`"):
            read(text, encoding)
    assert read(text, encoding, **{} if guessed else {"encoding": encoding}).columns[0] == name


def test_a_record_that_passes_midnight_tells_the_day_from_the_month():
    times = pd.date_range("2024-03-01", periods=50, freq="h")
    for form in "%m/%d/%Y %H:%M", "%d/%m/%Y %H:%M":
        text = "t,x\n" + "".join(f"{t:{form}},{t.hour % 5}.5\n" for t in times)
        assert list(read(text).index) == list(times)


def test_hidden_sheets_merged_labels_and_far_cells_do_not_mislead(tmp_path):
    index = pd.MultiIndex.from_product([["north", "south"], [f"r{i}" for i in range(20)]])
    frame = pd.DataFrame(VALUES, index.set_names(["site", "run"]), ["u", "v", "w"])
    frame.to_excel(path := tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(path)
    book.active.unmerge_cells("A22:A41")
    book.active.insert_cols(2)
    book.active.merge_cells("A22:B41")
    book.active["XFD1048576"], book.active["Z500"] = "x", " "
    hidden = book.create_sheet("working")
    hidden.sheet_state = "hidden"
    for row in np.tile(VALUES, (5, 2)).tolist():
        hidden.append(row)
    book.save(path)
    with pytest.warns(DataWarning, match="XFD1048576"):
        pd.testing.assert_frame_equal(read_table(path), frame)
    with pytest.warns(DataWarning, match="XFD1048576"):
        assert read_table(path, sheet="working").shape == (200, 6)


@pytest.mark.parametrize("labels", [["a", "b", "c"], ["2025-03-01", "2025-03-02", "2025-03-03"]])
def test_readings_that_look_like_years_are_not_taken_for_a_header(labels):
    rows = map(",".join, zip(labels, ["1800,1950", "900,2400", "2010,1980"], strict=True))
    frame = read("\n".join(["when,hall,loft", *rows]))
    assert frame.to_dict("list") == {"hall": [1800, 900, 2010], "loft": [1950, 2400, 1980]}
