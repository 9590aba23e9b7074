"""Take the tutorial's picture of the report: `python docs/draw_review.py`. It needs chromium."""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    subprocess.run([sys.executable, "-m", "unmar", "demo", "-o", folder], check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1240, "height": 900})
    page.goto(Path(folder, "report.html").as_uri())
    page.click("#events button:has-text('stuck')")
    page.keyboard.press("b")
    page.click("#events button:has-text('drift')")
    page.keyboard.press("c")
    page.fill("#note", "Recalibrated on 22 April")
    page.keyboard.press("Enter")
    page.locator("#review").evaluate("section => section.scrollIntoView()")
    page.hover(".u-over", position={"x": 470, "y": 60})
    picture = Image.open(io.BytesIO(page.locator("#review").screenshot()))

picture.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(
    Path(__file__).with_name("review.png"), optimize=True
)
