"""Numbers that label the rows, and long tables."""

import io

import numpy as np
import pandas as pd
import pytest

from unmar import DataWarning, InputError, read_table

N = 60
RNG = np.random.default_rng(0)
MEASURED = pd.DataFrame(RNG.normal(50, 9, (N, 2)).round(2), columns=["u", "v"])
TIMES = pd.date_range("2023-12-30", periods=N, freq="90min")
DAYS = pd.date_range("2023-12-20", periods=N)
MONTHS, QUARTERS = (pd.date_range("2001", periods=N, freq=x) for x in ("MS", "QS"))
WEEKS = pd.date_range("2020-11-02", periods=N, freq="7D")
COUNT = np.arange(N)


def saved(frame, **options):
    return io.BytesIO(frame.to_csv(index=False, **options).encode())


def beside(front, back=None):
    return pd.concat([pd.DataFrame(front), MEASURED, pd.DataFrame(back)], axis=1)


@pytest.mark.parametrize("blank", [False, True])
@pytest.mark.parametrize(
    "keys",
    [
        {"patientId": RNG.permutation(N) + 100},
        {"account": [str(1234567890123456789 + i) for i in range(N)]},
        {"area": [f"{37 * i:05}" for i in RNG.permutation(N)]},
        {"lat": RNG.uniform(40, 50, N), "lon": RNG.uniform(-9, 9, N)},
        {"Q_u": RNG.integers(0, 3, N), "QN_4": RNG.integers(1, 4, N)},
        {"row m/z": RNG.uniform(90, 900, N), "RT": RNG.uniform(0, 9, N)},
        {"peak_yr": RNG.integers(1950, 2020, N)},
        {"born": RNG.permutation(DAYS.strftime("%Y%m%d").astype(int))},
        {"stamp": 1_700_000_000 + 60 * COUNT + 86_400 * (COUNT > 40)},
        {"chr": 1 + COUNT // 9, "start": 900 * COUNT, "end": 950 * COUNT, "length": 50 * COUNT},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_keys_are_labels_wherever_they_stand(keys, blank):
    keys = pd.DataFrame(keys).astype(object)
    keys.iloc[20] = None if blank else keys.iloc[20]
    for frame in beside(keys), beside(None, keys):
        table = read_table(saved(frame))
        assert (list(table.columns), list(table.index.names)) == (["u", "v"], list(keys))
        assert "taken as keys" in table.attrs["notes"][-1]
    assert read_table(saved(frame), labels=[]).shape == frame.shape


@pytest.mark.parametrize(
    "column",
    [
        {"NO": RNG.integers(1, 90, N)},
        {"Cd": RNG.integers(1, 9, N)},
        {"Q1": RNG.integers(1, 6, N)},
        {"UV index": RNG.integers(0, 9, N)},
        {"lat": RNG.uniform(1, 80, N)},
        {"Station 2": RNG.integers(1900, 2100, N)},
        {"years": RNG.integers(0, 40, N)},
        {"intensity": RNG.integers(19_000_000, 21_000_000, N)},
        {"bytes": RNG.integers(10**9, 2 * 10**9, N)},
        {"meter": RNG.uniform(1, 9, N).cumsum()},
        {"length": RNG.integers(100, 900, N)},
        {"molecules": RNG.uniform(1, 9, N) * 1e23},
    ],
    ids=lambda column: next(iter(column)),
)
def test_measurements_that_resemble_keys_are_analysed(column):
    for frame in beside(column), beside({"day": DAYS} | column):
        assert list(read_table(saved(frame)).columns) == [*column, "u", "v"]


SPELLINGS = [
    *("%d %m %Y %H:%M", "%Y %m %d %H %M", "%y-%m-%d %H:%M", "%d%b%Y:%T", "%F_%H-%M-%S"),
    *("%b %-d, %Y @ %T.000", "%a %b %e %T CET %Y", "%-m/%-d/%y %-I:%M %p", "%FT%T+0100"),
    *("%Y\u5e74%-m\u6708%-d\u65e5 %H:%M", "%A, %d %B %Y %Hh%M", "%T %d.%m.%Y"),
]


def fields(times, **forms):
    return {name: times.strftime(form) for name, form in forms.items()}


@pytest.mark.parametrize(
    ("keys", "times"),
    [
        (fields(DAYS, when="%Y%m%d"), DAYS),
        (fields(TIMES, when="%Y%m%d%H%M"), TIMES),
        (fields(TIMES, YY="%Y", MM="%m", DD="%d", hh="%H", mm="%M"), TIMES),
        (fields(DAYS, Day="%-d", Month="%-m", Year="%y"), DAYS),
        (fields(TIMES, year="%Y", doy="%j", hhmm="%H%M"), TIMES),
        (fields(TIMES, date="%F", hour="%-H", minute="%-M"), TIMES),
        (fields(TIMES, year="%Y", doy="%j", CET="%-H%M"), TIMES),
        (fields(TIMES, when="%Y%m%d:%H%M"), TIMES),
        (fields(TIMES, when="%d:%m:%Y", at="%-H:%-M:%-S"), TIMES),
        (fields(TIMES, when="%F", at="%-I:%M %p"), TIMES),
        (fields(TIMES, when="%d.%m.%Y %H:%M - %d.%m.%Y %H:59 (CET)"), TIMES),
        *((fields(TIMES, when=form), TIMES) for form in SPELLINGS),
        (fields(WEEKS, when="%G-W%V"), WEEKS),
        (fields(MONTHS, when="%b-%y"), MONTHS),
        *(({name: 45290 + COUNT / 16}, TIMES) for name in ("date", "time")),
        (fields(MONTHS, when="%YM%m"), MONTHS),
        (fields(MONTHS, when="%Y %b"), MONTHS),
        ({"when": QUARTERS.to_period("Q").strftime("%Y-Q%q")}, QUARTERS),
        *(({"time": TIMES.as_unit(unit).asi8}, TIMES) for unit in ("s", "ms", "ns")),
    ],
)
def test_times_in_numbers_become_timestamps(keys, times):
    table = read_table(saved(beside(keys)))
    assert (list(table.index), list(table.columns)) == (list(times), ["u", "v"])


def test_without_a_header_a_split_date_and_an_axis_are_found():
    dated = beside(fields(DAYS, y="%Y", m="%-m", d="%-d"))
    assert list(read_table(saved(dated, header=False)).index) == list(DAYS)
    axis = (400 + 0.374 * COUNT - 2e-5 * COUNT**2).round(2)
    assert list(read_table(saved(beside({"x": axis}), header=False)).index) == list(axis)


def test_without_a_header_a_day_of_the_year_is_not_taken_for_the_month():
    times = pd.date_range("2023-01-02", periods=N, freq="h")
    keys = fields(times, y="%Y", j="%-j", m="%-m", d="%-d", h="%-H")
    assert list(read_table(saved(beside(keys), header=False)).index.levels[0]) == list(times)


def test_a_duration_is_not_added_to_the_date():
    table = read_table(saved(beside({"day": DAYS}, {"stay": ["00:04:10"] * N})))
    assert list(table.index.levels[0]) == list(DAYS)


def test_an_axis_that_comes_again_with_each_spectrum_is_a_label():
    frame = beside({"nm": 400 + COUNT}).assign(**{"nm 2": 400.01 + COUNT}).iloc[:, [0, 1, 3, 2]]
    assert list(read_table(saved(frame)).columns) == ["u", "v"]


def test_pixels_are_no_axis_that_comes_again():
    pixels = pd.DataFrame(RNG.integers(0, 3, (N, 8)) * (RNG.random((N, 8)) < 0.3))
    assert read_table(saved(pixels.add_prefix("pixel_"))).shape == (N, 8)


def test_leading_zeros_far_down_still_make_a_code():
    codes = [str(20_000 + 7 * i % 900) for i in range(2000)]
    codes[1000] = "00501"
    frame = pd.DataFrame({"u": RNG.normal(size=2000), "area": codes})
    assert list(read_table(saved(frame)).index) == codes


@pytest.mark.parametrize(
    "index", [pd.Index(RNG.permutation(N) * 3, name="x"), pd.RangeIndex(1800, 1800 + N, name="y")]
)
def test_a_parquet_index_is_a_label(tmp_path, index):
    MEASURED.set_index(index).to_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    assert (list(table.index), list(table.columns)) == (list(index), ["u", "v"])


WIDE = pd.DataFrame(
    RNG.normal(20, 4, (N, 4)).round(1), pd.Index(TIMES, name="time"), ["p", "q", "r", "s"]
)
LONG = WIDE.reset_index().melt("time", var_name="tank", value_name="level")


@pytest.mark.parametrize(
    "frame",
    [
        LONG,
        LONG.assign(host=LONG.tank.map(lambda name: f"10.0.0.{ord(name)}:9100")),
        LONG.sample(frac=1, random_state=0),
        LONG.assign(unit="m", depth=LONG.tank.map(ord), grade=(LONG.level * 3).round()),
        LONG.assign(tank_id=LONG.tank.map(ord)).iloc[:, [3, 0, 1, 2]],
        LONG.assign(time=LONG.time + pd.to_timedelta(LONG.tank.map(ord) - ord("p"), "s")),
    ],
)
def test_a_clearly_long_table_is_pivoted(frame):
    pd.testing.assert_frame_equal(
        read_table(saved(frame))[list(WIDE)], WIDE, check_freq=False, check_index_type=False
    )
    assert len(read_table(saved(frame), pivot=False)) == len(frame)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"day": DAYS, "name": DAYS.day_name(), "u": MEASURED.u}),
        pd.DataFrame(
            {"day": DAYS[COUNT // 3], "buyer": RNG.choice([*"abcde"], N), "u": MEASURED.u}
        ),
        pd.DataFrame({"year": 2000 + COUNT // 4, "quarter": 1 + COUNT % 4, "u": MEASURED.u}),
        LONG.assign(flow=RNG.normal(size=len(LONG))),
        pd.DataFrame({"time": TIMES, "seq": 4 * COUNT, "cell_t": COUNT % 5, "u": MEASURED.u}),
        pd.DataFrame({"seq": COUNT**2, "dwell time": COUNT % 5, "u": MEASURED.u}),
        pd.DataFrame({"day": DAYS[COUNT % 5], "buyer": [f"b{i}" for i in COUNT], "u": MEASURED.u}),
    ],
)
def test_other_tables_are_not(frame):
    assert len(read_table(saved(frame))) == len(frame)


@pytest.mark.parametrize("delay", [0, 7])
def test_a_short_long_table_is_pivoted_despite_nulls_and_repeats(delay):
    long = LONG[LONG.time < TIMES[8]].iloc[:, [1, 0, 2]].reset_index(drop=True)
    long["time"] += pd.to_timedelta(delay * (long.index // 8), "s")
    long.loc[[2, 11], "level"] = np.nan
    frame = pd.concat([long, long[4:7], long[:1].assign(level=1.5)])
    table = read_table(saved(frame, na_rep="null"))
    assert table.count().to_dict() == {"p": 11, "q": 7, "r": 8, "s": 8}


def test_clocks_that_restate_the_time_are_keys_and_a_meter_is_not():
    seconds = 86_000 + RNG.uniform(5, 15, N).cumsum()
    stamps = pd.Timestamp("2023-02-03") + pd.to_timedelta(seconds.astype(int), "s")
    clocks = {
        "a": (33 + seconds / 86_400).round(6),
        "b": (seconds / 3600 % 24).round(6),
        "c": (1000 * (seconds - 80_000)).round(),
    }
    meter = RNG.exponential(10, N).cumsum().round(1)
    for front in {"when": stamps}, fields(stamps, day="%d/%m/%Y", at="%T"):
        table = read_table(saved(beside(front, clocks | {"meter": meter})), day_first=True)
        assert (list(table.columns), table.index.names[1:]) == (["u", "v", "meter"], [*clocks])


def test_series_that_differ_only_in_case_are_pointed_out():
    with pytest.warns(DataWarning, match='"p", "P" are taken as different series'):
        read_table(saved(LONG.assign(tank=LONG.tank.mask(LONG.index == 9, "P"))))


def test_pivot_takes_names_and_averages_nothing():
    frame = pd.concat([LONG, LONG[5:6].assign(level=99.0)]).assign(flow=RNG.normal(size=4 * N + 1))
    table = read_table(saved(frame), pivot=("time", "tank", "level"))
    assert table.loc[TIMES[5], "p"].tolist() == [WIDE.p.iloc[5], 99]
    assert list(read_table(saved(frame), pivot=True).columns[3:5]) == ["level s", "flow p"]
    with pytest.raises(InputError, match="name the time, series and value"):
        read_table(saved(MEASURED), pivot=True)
