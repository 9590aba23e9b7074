import shutil

import numpy as np
import pandas as pd
import pytest

import unmar
from unmar.datasets import make_low_rank


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("the report is tested in a browser, and chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open a page as a new user. It must raise no error, and ask nothing of the network."""
    contexts, problems = [], []

    def open_page(path, shown="#review", **options):
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("request", lambda x: x.url.startswith("http") and problems.append(x.url))
        page.goto(path.resolve().as_uri())
        page.wait_for_selector(shown)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems


@pytest.fixture
def report_on(visit, tmp_path):
    def open_report(table, **options):
        unmar.decompose(table, **options).to_html(tmp_path / "report.html")
        return visit(tmp_path / "report.html")

    return open_report


@pytest.fixture(scope="package")
def sensors():
    """Hourly: "flow" sticks, "level" drifts, "T" has a spike, "pH" a gap, and one row is odd."""
    values = make_low_rank(500, 8, 2, corruption=0).data
    hours = pd.date_range("2024-03-01", periods=500, freq="h", name="time")
    names = ["Turbidity", "flow", "level", "t", "T", "pH", "wind", "rain"]
    table = pd.DataFrame(values, hours, names)
    table.loc["2024-03-10 00:00":"2024-03-11 17:00", "flow"] = 0.25
    table.loc["2024-03-14":"2024-03-16", "level"] += 8 * np.arange(1, 73) / 72
    table.loc["2024-03-19 16:00", "T"] += 40
    table.loc["2024-03-03 02:00", "pH"] = np.nan
    table.loc["2024-03-05 12:00", ["t", "pH", "wind", "rain"]] += [4, -4, 4, -4]
    return table.round(5)


@pytest.fixture(scope="package")
def sensor_report(browser, sensors, tmp_path_factory):
    path = tmp_path_factory.mktemp("sensors") / "report.html"
    unmar.decompose(sensors).to_html(path)
    return path
