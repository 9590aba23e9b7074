import csv
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from unmar import DataWarning, InputError, read_table


def read(text, **options):
    return read_table(io.BytesIO(text.encode()), **options)


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=(30, 4)).round(4)
    values[3, 1] = np.nan
    index = pd.Index([f"site {i}" for i in range(30)], name="site")
    return pd.DataFrame(values, index, ["NA", "b", "c", "d"])


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    grouped=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    gap=st.sampled_from(["", "NA", "n/a", "-", "#N/A", "NaN", "null", "?"]),
    extras=st.sets(
        st.sampled_from(["title", "notes", "blank", "margin", "years", "labels", "quote"])
    ),
)
def test_a_table_reads_the_same_however_it_was_saved(
    seed, separator, decimal, grouped, encoding, ending, gap, extras
):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(rng.integers(6, 40), rng.integers(3, 8))) * 3000).round(2)
    values[rng.integers(1, len(values)), 1] = np.nan
    marks = str.maketrans(".,", ",." if decimal == "," else ".,")
    names = [str(1990 + j) if "years" in extras else f"Größe {j}" for j in range(values.shape[1])]
    rows = [names] + [
        [
            gap if np.isnan(x) else format(x, ",.2f" if grouped else ".2f").translate(marks)
            for x in row
        ]
        for row in values
    ]
    labels = [f"Café {i}, north" for i in range(len(values))]
    if "labels" in extras:
        rows = [[label, *row] for label, row in zip(["place", *labels], rows, strict=True)]
    if "blank" in extras:
        rows.insert(4, [""] * len(rows[0]))
    if "margin" in extras:
        rows = [["", *row, ""] for row in rows]
    if "title" in extras:
        rows = [["Survey of 2024, second draft"], ["Rows", "12"], [], *rows]
    if "notes" in extras:
        rows += [[], ["Source: our own count; see page 3"]]
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if "quote" in extras else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(rows)
    table = read_table(io.BytesIO(text.getvalue().encode(encoding)))
    np.testing.assert_allclose(table, values, rtol=1e-14)
    assert list(table.columns) == names
    assert list(table.index) == (labels if "labels" in extras else list(range(len(values))))


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.zip", "csv.xz", "xlsx", "ods", "xls", "parquet"])
def test_every_format_gives_the_same_frame(frame, tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    if suffix == "xls":
        book = xlwt.Workbook()
        sheet = book.add_sheet("data")
        for i, row in enumerate([["site", *frame.columns], *frame.itertuples()]):
            for j, cell in enumerate(row):
                sheet.write(i, j, None if pd.isna(cell) else cell)
        book.save(path)
    else:
        {"xlsx": frame.to_excel, "ods": frame.to_excel, "parquet": frame.to_parquet}.get(
            suffix, frame.to_csv
        )(path)
    pd.testing.assert_frame_equal(read_table(path), frame)


def test_array_files_and_headerless_text(frame, tmp_path):
    values = frame.to_numpy()
    np.save(tmp_path / "a.npy", values)
    np.savez_compressed(tmp_path / "a.npz", X=values, rate=3)
    scipy.io.savemat(tmp_path / "a.mat", {"X": values, "title": "words"})
    np.savetxt(tmp_path / "a.txt", values, fmt="%10.4f")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_table(path), values)


def test_sheets_are_chosen_or_asked_for(frame, tmp_path):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        frame.to_excel(book, sheet_name="May")
        (2 * frame).to_excel(book, sheet_name="June", startrow=3, startcol=2)
    with pytest.raises(InputError, match='`sheet` with one of "May", "June"'):
        read_table(tmp_path / "two.xlsx")
    pd.testing.assert_frame_equal(read_table(tmp_path / "two.xlsx", sheet="June"), 2 * frame)


@pytest.mark.parametrize(
    ("text", "columns", "values"),
    [
        ("x,x,y\n1,5,3\n7,2,6\n", ["x", "x.1", "y"], [[1, 5, 3], [7, 2, 6]]),
        ("t,rh\n°C,%\n1.5,2\n3,4\n", ["t", "rh"], [[1.5, 2], [3, 4]]),
        ("a b\nr1 1.5 2\nr2 3 4\n", ["a", "b"], [[1.5, 2], [3, 4]]),
        ("k,a,b\np,1,2\nq,3,4\nTotal,4,6\n", ["a", "b"], [[1, 2], [3, 4]]),
        ("a,b\n1,2\n# paused\n3,4\na,b\n5,7\n", ["a", "b"], [[1, 2], [3, 4], [5, 7]]),
        ("a;b\n$1 200,5;12 %\n(3,5);\u22124\n", ["a", "b"], [[1200.5, 12], [-3.5, -4]]),
        ("level\n1,5\n\n2,25\n", ["level"], [[1.5], [np.nan], [2.25]]),
        ("0,1,2\n.5,.1,.7\n.2,.9,.3\n", ["0", "1", "2"], [[0.5, 0.1, 0.7], [0.2, 0.9, 0.3]]),
        ("# Saved: today\nday,a\n2024-01-01,1\n2024-01-02,2\n", ["a"], [[1], [2]]),
        ("k,a,b\n,$,-\np,1,2\nq,3,4\n", ["a", "b"], [[1, 2], [3, 4]]),
        ("id,a\n17,1.5\n4,2.5\n", ["a"], [[1.5], [2.5]]),
    ],
)
def test_small_layouts(text, columns, values):
    table = read(text)
    assert list(table.columns) == columns
    np.testing.assert_array_equal(table, values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a,PM10\n1,2\n3,offline\n5,6\n",
            '"PM10" mixes numbers and text: row 3.*`missing=.offline.`',
        ),
        ("a;b\n1,234;2,500\n3,100;4,750\n", "`decimal="),
        ("a;b\n1,5;2,5\n3,5;4.5\n", "mixes decimal marks"),
        ("a,b\n" + "1,2\n" * 700 + "3,4,5\n1,2\n", "Line 702 has 3 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "Line 3 has 3 cells"),
        ("a b c\n1 2 3\n4 6\n7 8 9\n", "Line 3 has 2 cells"),
        ("just,words\nin,here\n", "No table of numbers"),
        ("\x89PNG\0\0\0\r", "not a table"),
        ("", "empty"),
    ],
)
def test_an_ambiguous_or_broken_file_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_options_override_the_guesses():
    text = "id;a;b;c\n1;1,234;-200,0;5\n2;2,500;4;6\n"
    assert read(text, columns="a:b", missing=-200).fillna(0).to_numpy().tolist() == [
        [1.234, 0],
        [2.5, 4],
    ]
    assert list(read(text, labels=[], exclude="c").columns) == ["id", "a", "b"]
    assert read(text, labels=["id", "c"], transpose=True).shape == (2, 2)
    assert read("a;b\n1,234;2,500\n", decimal=".").iloc[0, 0] == 1234
    assert read("2001,2002\n3,4\n", header=False).shape == (2, 2)


def test_dates_are_parsed_only_where_the_file_or_the_user_decides():
    text = "day,x\n01/02/2024,1.5\n03/02/2024,2\n"
    with pytest.warns(DataWarning, match="`day_first=True`"):
        assert read(text).index[0] == "01/02/2024"
    assert read(text, day_first=False).index[0] == pd.Timestamp("2024-01-02")
    assert read(text + "13/02/2024,4\n").index[0] == pd.Timestamp("2024-02-01")


def test_bombs_and_pickles_are_refused(tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"0,0\n" * 250_000, 9) * 200)
    with pytest.raises(InputError, match="limit of 128 MB"):
        read_table(tmp_path / "bomb.gz")
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = 1, 2
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="XFD1048576"):
        read_table(tmp_path / "far.xlsx")
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path / "objects.npy")


def test_an_input_beyond_the_free_memory_is_refused(frame, tmp_path, monkeypatch):
    frame.to_csv(tmp_path / "a.csv")
    monkeypatch.setattr("unmar._read.source.free_bytes", lambda: 1000)
    with pytest.raises(InputError, match="needs at least"):
        read_table(tmp_path / "a.csv")


@pytest.mark.parametrize("name", [".csv", "_comma_bom.csv", ".xlsx"])
def test_air_quality_as_saved(real, name):
    table = read_table(real(f"as-saved/AirQualityUCI{name}"))
    assert table.isna().sum(axis=None) == 16_701
    assert any("Taken as a gap: -200" in note for note in table.attrs["notes"])
    assert table.shape == (9357, 13)
    assert table.index.equals(pd.date_range("2004-03-10 18:00", periods=9357, freq="h"))
    assert table["CO(GT)"].iloc[0] == 2.6


@pytest.mark.parametrize(
    ("name", "shape", "labels", "first"),
    [
        ("golub_genes_in_rows.tsv", (3051, 38), 2, "ALL_1"),
        ("GSE285754_series_matrix.txt", (757, 18), 1, "GSM8708195"),
        ("world_bank.csv", (264, 56), 4, "1960"),
        ("6202021.xlsx", (148, 7), 1, "Quarterly hours worked in all jobs ;"),
        ("WaterSurface.mat", (48, 128 * 160), 1, "column 1"),
    ],
)
def test_other_files_as_saved(real, name, shape, labels, first):
    table = read_table(real(f"as-saved/{name}"))
    assert (table.shape, table.index.nlevels, table.columns[0]) == (shape, labels, first)


def test_octane_with_decimal_commas(real):
    clean = pd.read_csv(real("tables/octane.csv"))
    np.testing.assert_allclose(
        read_table(real("as-saved/octane_decimal_comma.csv")), clean, atol=6e-6
    )


@pytest.mark.parametrize("width", [8, 120])
def test_a_large_file_is_read_like_a_small_one(tmp_path, width):
    values = np.random.default_rng(0).normal(size=(300_000 // width, width)).round(12)
    frame = pd.DataFrame(
        values, pd.Index(["NA", "DE"] * (len(values) // 2), name="country")
    ).add_prefix("x")
    text = "A title\n\n" + frame.to_csv()
    assert len(text) > 2**22  # so that it is mapped
    (tmp_path / "a.csv").write_text(text)
    table = read_table(tmp_path / "a.csv")
    pd.testing.assert_frame_equal(table, frame)
    table.iloc[0, 0] = 1  # the frame is the user's to change
    (tmp_path / "a.csv").write_text(text + "NA,off" + ",1" * (width - 1) + "\n")
    with pytest.raises(InputError, match=f'row {len(values) + 4} holds "off"'):
        read_table(tmp_path / "a.csv")
