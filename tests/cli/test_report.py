import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from unmar.datasets import make_low_rank

ATTACK = "<script>document.title='hacked'</script> $\\frac$"
PROBE = """<script>addEventListener("load", () => { document.body.dataset.seen = [
  [...document.images].filter(image => image.naturalWidth > 500).length, document.images.length,
  +(document.documentElement.scrollWidth > innerWidth)].join(" ") })</script>"""


def open_in_browser(report):
    """The page as Chromium builds it, with a probe of its pictures and its width."""
    browser = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    probed = Path("probed.html").resolve()
    probed.write_text(report.read_text().replace("</body>", PROBE + "</body>"))
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--dump-dom"),
        f"--user-data-dir={Path('profile').resolve()}",
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    command = [browser, *flags, probed.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout


@pytest.mark.parametrize(
    "shape", [(12, 4), (40, 1500), (1_000_000, 4)], ids=["small", "wide", "long"]
)
def test_the_report_opens_whole_and_labels_stay_text(unmar_cli, shape):
    X = make_low_rank(*shape, 1).data
    X[5, 0] = 1e4
    if shape[0] > 1000:
        np.save("in.npy", X.astype(np.float32))
    else:
        pd.DataFrame(X, columns=[ATTACK, *(f"c{j}" for j in range(1, shape[1]))]).to_csv("in.csv")
    assert unmar_cli("decompose", next(Path().glob("in.*")))[0] == 0
    report = Path("unmar-results/report.html")
    assert report.stat().st_size < 5e6
    assert not re.search(r'(src|href)="(?!data:)|<script', report.read_text())
    page = open_in_browser(report)
    loaded, pictures, overflows = map(int, re.search(r'data-seen="([\d ]+)"', page)[1].split())
    assert (loaded, overflows) == (pictures, 0)
    assert pictures >= 4
    assert "<title>unmar report" in page
    assert page.index("break the pattern") < page.index("<img")


def test_the_demo_ends_with_its_report(unmar_cli):
    status, said = unmar_cli("demo")
    assert status == 0
    assert (
        "planted faults were found" in Path(said.split("Report: ")[1].splitlines()[0]).read_text()
    )
