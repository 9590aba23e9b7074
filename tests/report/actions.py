"""What a person does in the report."""

from pathlib import Path


def open_event(page, *words):
    entries = page.locator("#events button")
    for word in words:
        entries = entries.filter(has_text=word)
    entries.first.click()


def type_into(page, field, text):
    page.fill(field, text)
    page.keyboard.press("Enter")


def view(page, first, last):
    page.click("#whole")
    type_into(page, "#from", first)
    type_into(page, "#to", last)


def in_view(page):
    return page.input_value("#from"), page.input_value("#to")


def place(page, share):
    """A position on the screen, at this share of the chart's width."""
    plot = page.locator(".u-over").first
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    return box["x"] + share * box["width"], box["y"] + box["height"] / 2


def hover(page, share):
    page.mouse.move(*place(page, share))
    return page.locator(".readout").first.inner_text()


def drag(page, start, stop):
    page.mouse.move(*place(page, start))
    page.mouse.down()
    page.mouse.move(*place(page, stop))
    page.mouse.up()


def decided(page):
    return int(page.inner_text("#progress").split()[0])


def save(page, path):
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.suggested_filename == "review.csv"
    download.value.save_as(path)
    return Path(path)
