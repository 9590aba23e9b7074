import io
import json

import numpy as np
import pandas as pd
import pytest

from unmar import DataWarning, InputError, read_table

VALUES = np.random.default_rng(0).normal(50, 9, (12, 3)).round(2)
TIMES = pd.date_range("2024-05-13", periods=12, freq="h")


def read(text, encoding="utf-8"):
    return read_table(io.BytesIO(text.encode(encoding)))


def lines(record):
    return [json.dumps(record(str(time), *row)) for time, row in zip(TIMES, VALUES, strict=True)]


FLAT = lines(lambda t, a, b, c: {"time": t, "a": a, "b": str(b), "c": c, "ok": True})


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("\n".join(FLAT), "a b c"),
        ("# started\n" + "\n// ok\n".join(FLAT), "a b c"),
        (f"[{', '.join(FLAT)}]", "a b c"),
        (f'{{"site": "hill", "data": [{", ".join(FLAT)}]}}', "data.a data.b data.c"),
        (
            "\n".join(lines(lambda t, a, b, c: {"t": t, "air": {"a": a, "x": [b, c]}})),
            "air.a air.x.1 air.x.2",
        ),
        (
            "\n".join(
                lines(
                    lambda t, *row: {
                        "t": t,
                        "all": [{"k": k, "v": v} for k, v in zip("abc", row, strict=True)],
                    }
                )
            ),
            "a b c",
        ),
    ],
    ids=["lines", "comments", "array", "envelope", "nested", "lists of readings"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_records_are_rows_however_they_are_nested(text, names, encoding):
    table = read(text, encoding)
    assert list(table.columns) == names.split()
    np.testing.assert_array_equal(table, VALUES)
    assert any(list(table.index.get_level_values(x)) == list(TIMES) for x in table.index.names)


def test_keys_may_come_in_any_order_or_not_at_all():
    table = read('{"id": 9007199254740993, "a": 1.5, "b": 2}\n{"b": null, "id": 9007199254740995}')
    np.testing.assert_array_equal(table, [[1.5, 2], [np.nan, np.nan]])
    assert list(table.index) == [2**53 + 1, 2**53 + 3]


def test_only_the_last_line_may_be_cut_short():
    with pytest.warns(DataWarning, match="Line 12 is cut short"):
        np.testing.assert_array_equal(read("\n".join(FLAT)[:-9]), VALUES[:-1])
    with pytest.raises(InputError, match="from line 3 .* not valid JSON"):
        read("\n".join([*FLAT[:2], FLAT[2][:-9], *FLAT[3:]]))


def test_two_lists_of_objects_are_not_paired():
    with pytest.raises(InputError, match='two lists of objects, one under "b"'):
        read(json.dumps({key: [{"x": 1}, {"x": 2}] for key in "ab"}))
