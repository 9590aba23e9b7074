import re
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

import unmar
from tests.report.actions import decided, drag, hover, in_view, open_event, place, save, view
from unmar._cli.main import main
from unmar.datasets import make_low_rank, make_scene

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
CUT = """[...document.querySelectorAll("#events, .table, .wide")].filter(box =>
    box.scrollHeight > box.clientHeight + 1 || box.scrollWidth > box.clientWidth + 1).length"""


@pytest.mark.parametrize(("zone", "kind"), [(None, "float64"), ("Europe/Paris", "float32")])
def test_a_thinned_series_shows_true_times_and_given_values(
    report_on, monkeypatch, tmp_path, zone, kind
):
    for name in "_WHOLE", "_THINNED":
        monkeypatch.setattr(f"unmar._report.tables.contents.{name}", 3000)
    steps = np.random.default_rng(0).integers(1, 120_000_000, 5200)
    times = pd.Timestamp("2024-10-25", tz=zone) + pd.to_timedelta(steps.cumsum(), "us")
    table = pd.DataFrame(make_low_rank(5200, 2, 1, corruption=0).data.astype(kind), times)
    table.iloc[4000:4100, 0] = 0.75
    page = report_on(table)
    assert page.is_visible("#thinned")
    page.keyboard.press("b")
    review = pd.read_csv(save(page, tmp_path / "review.csv"))
    assert review[["start", "end"]].map(pd.Timestamp).iloc[0].tolist() == list(times[[4000, 4099]])

    page.click("#whole")
    given = table[0].tz_localize(None)
    for share in 0.03, 0.31, 0.57, 0.98:
        time, value = re.match(r"(.*): (\S+),", hover(page, share)).groups()
        assert value == str(given[pd.Timestamp(time)])
        assert page.locator(".u-cursor-x").bounding_box()["x"] == pytest.approx(
            place(page, share)[0], abs=10
        )


def test_a_row_of_a_long_table_is_read_by_its_own_name(report_on):
    table = pd.DataFrame(make_low_rank(1200, 2, 1, corruption=0).data).add_prefix("run ", axis=0)
    page = report_on(table, ordered=True)
    page.select_option("#column", label="1")
    view(page, "run 1100", "run 1110")
    assert hover(page, 0.7).startswith(f"run 1107: {table.iloc[1107, 1]},")


def test_the_view_zooms_pans_goes_back_and_takes_a_date(visit, sensor_report):
    page = visit(sensor_report, timezone_id="America/Denver")
    view(page, "2024-03-04", "2024-03-05")
    days = "2024-03-04 00:00", "2024-03-05 23:00"
    assert in_view(page) == days
    page.check("[value=pan]")
    drag(page, 0.8, 0.31)
    assert in_view(page) == ("2024-03-05 00:00", "2024-03-06 23:00")
    page.check("[value=zoom]")
    drag(page, 0.005, 0.5)
    assert in_view(page) == ("2024-03-05 00:00", "2024-03-05 23:00")
    page.click("#back")
    page.click("#back")
    assert in_view(page) == days


def test_an_exact_name_is_found_first(visit, sensor_report):
    page = visit(sensor_report)
    page.fill("#search", "T")
    assert page.locator("#column option").all_text_contents() == ["T", "t", "Turbidity"]
    assert page.get_attribute(".chart", "aria-label").startswith("Chart of T.")


def test_a_strange_row_opens_on_the_columns_that_make_it_so(visit, sensors, sensor_report):
    page = visit(sensor_report)
    open_event(page, "All columns", "2024-03-05 12:00")
    lines = [line.split("\t") for line in page.locator("#evidence tr").all_inner_texts()[1:]]
    row, z = (x.loc["2024-03-05 12:00"] for x in (sensors, unmar.decompose(sensors).z_scores))
    assert [line[0] for line in lines] == z[z.abs() > 4].abs().nlargest(5).index.tolist()
    assert lines[0][0] in ("t", "pH", "wind", "rain")
    for name, direction, given, *_ in lines:
        assert (direction.split()[1], float(given)) == ("high" if z[name] > 0 else "low", row[name])
    assert page.inner_text("#column option:checked") == lines[0][0]


def test_the_keyboard_alone_reaches_events_reads_values_and_marks(visit, sensor_report):
    page = visit(sensor_report)

    def tab_to(selector, key="Tab"):
        for _ in range(40):
            page.keyboard.press(key)
            if page.evaluate("x => document.activeElement.matches(x)", selector):
                return
        raise AssertionError(f"{key} does not reach {selector}")

    tab_to("#events button")
    page.keyboard.press("ArrowDown")
    assert page.get_attribute("#events button >> nth=1", "aria-current") == "true"
    start = page.inner_text("#event-facts")[:16]
    tab_to(".chart", "Shift+Tab")
    page.keyboard.press("ArrowRight")
    assert page.inner_text(".readout").startswith(start)
    page.keyboard.press("Shift+ArrowLeft")
    page.keyboard.press("Shift+ArrowLeft")
    assert f"to {start} (3 rows)" in page.inner_text("#event-facts")
    page.keyboard.press("b")
    assert decided(page) == 1


def test_a_phone_reads_and_marks_by_touch(visit, sensor_report):
    page = visit(sensor_report, **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator(".u-over").bounding_box()["width"] > 250
    page.locator("#events button", has_text="stuck").tap()
    page.touchscreen.tap(*place(page, 0.5))
    assert "0.25, suspect" in page.inner_text(".readout")

    fingers = page.context.new_cdp_session(page)
    for kind, shares in ("Start", [0.05]), ("Move", [0.15]), ("Move", [0.25]), ("End", []):
        points = [dict(zip("xy", place(page, share), strict=True)) for share in shares]
        fingers.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    assert page.inner_text("#event-title") == "flow: marked"


def test_print_cuts_nothing_and_keeps_the_key(report_on):
    page = report_on(make_low_rank(200, 30, 2).data, ordered=True)
    assert page.evaluate(CUT) >= 2
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 720, "height": 1000})
    assert page.evaluate(CUT) == 0
    assert page.locator("#events li").count() > 100
    assert page.locator("#events li").last.is_visible()
    shapes = page.locator("#review .key path").evaluate_all("x => x.map(p => p.outerHTML)")
    assert len(set(shapes)) == len(shapes) == 8  # drawn, since printers drop backgrounds


def test_the_licence_of_the_charting_library_stays_in_the_page(sensor_report):
    licence = files("unmar._report.tables").joinpath("web/uplot/LICENSE").read_text()
    assert "Leon Sorokin" in licence
    assert licence in sensor_report.read_text()


def test_a_comparison_says_which_group_is_higher_and_prints_every_gene(visit, tmp_path):
    X = np.random.default_rng(0).normal(size=(20, 200))
    X[:10, :30] += 4
    X[:10, 0] -= 12
    result = unmar.compare(X, groups=["ill"] * 10 + ["well"] * 10)
    result.to_html(tmp_path / "report.html")
    page = visit(tmp_path / "report.html", shown="h1", **PHONE)
    assert "A positive effect means higher in ill" in page.inner_text(".finding")
    genes = [line.split("\t") for line in page.locator("tbody >> nth=0 >> tr").all_inner_texts()]
    assert [gene[2] for gene in genes] == ["well", *["ill"] * 29]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("img").first.bounding_box()["width"] > 800
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 720, "height": 1000})
    assert page.evaluate(CUT) == 0


def test_the_video_plays_in_its_report(visit, tmp_path, monkeypatch):
    monkeypatch.setattr("unmar._report.page.Page.figure", lambda *args, **options: None)
    frames = make_scene(12, 36, 48).frames
    np.save(tmp_path / "in.npy", frames)
    assert main(["video", str(tmp_path / "in.npy"), "-o", str(tmp_path / "out")]) == 0
    page = visit(tmp_path / "out/report.html", shown="video")
    page.locator("video").evaluate("movie => movie.play()")
    page.wait_for_function("document.querySelector('video').currentTime > 0")
    assert page.locator("video").evaluate("movie => movie.videoWidth") == 3 * 48
