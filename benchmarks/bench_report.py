"""The size of the report on a million rows, and how long Chromium takes to open it."""

import re
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import unmar
from benchmarks.common import header, row, timed

ROWS = 1_000_000
DRAWN = (
    "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
)


def readings(width):
    """Rounded readings at uneven times, with so many spikes that the list of events is full."""
    rng = np.random.default_rng(0)
    seconds = rng.integers(30, 90, ROWS).cumsum()
    day = np.sin(2 * np.pi * seconds / 86400)
    values = np.outer(day, rng.uniform(2, 5, width)) + 0.1 * rng.standard_normal((ROWS, width))
    values.flat[rng.choice(values.size, 6000)] += 5
    times = pd.Timestamp("2023-01-01") + pd.to_timedelta(seconds, "s")
    return pd.DataFrame(values.round(2), times).add_prefix("sensor ")


def opened(browser, path):
    """The page, and the seconds from the start of loading until its chart is on the screen."""
    page = browser.new_page()
    page.goto(path.as_uri())
    page.wait_for_selector("#review canvas")
    return page, page.evaluate(DRAWN) / 1000


def true_readings(page, table, count=20):
    """How many of so many hovers show a time of the table, with the value given there."""
    page.click("#whole")
    column = table[page.inner_text("#column option:checked")]
    box, true = page.locator(".u-over").bounding_box(), 0
    for share in np.linspace(0.02, 0.98, count):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2)
        time, value = re.match(r"(.*): (\S+),", page.inner_text(".readout")).groups()
        true += column.get(pd.Timestamp(time)) == float(value)
    return f"{true} of {count}"


def main():
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        print("Skipped: chromium is not on the PATH.")
        return
    header("Columns", "Held", "Writing (s)", "Size (MB)", "Opening (s)", "True readings")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        path = Path(folder, "report.html")
        for width in 1, 4:
            table = readings(width)
            result = unmar.decompose(table)
            _, writing = timed(lambda result=result: result.to_html(path))
            openings = []
            for _ in range(3):
                page, seconds = opened(browser, path)
                openings.append(seconds)
            held = "thinned" if page.is_visible("#thinned") else "whole"
            megabytes, opening = path.stat().st_size / 1e6, statistics.median(openings)
            row(width, held, writing, megabytes, opening, true_readings(page, table))
