"""The page, in headless Chromium. With CHROMIUM set, as `.ci/run` sets it, nothing here skips."""

import dataclasses
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from jaxleaf.analysis.calibration import Calibration
from jaxleaf.core.files import csv_text
from jaxleaf.inference.answers import COLUMNS
from jaxleaf.inference.classifier import Classifier
from tests.web.support import SURE, UNKNOWN, UNSURE, ByColour, plain

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}
NO_NETWORKING = ["background-networking", "component-update", "sync", "quic"]
MARKUP = "<img src=x onerror=document.title=1>"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.skip("Install Chromium, or set CHROMIUM to its path.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which(chromium) or chromium,
            chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),
            args=["--disable-gpu", *(f"--disable-{name}" for name in NO_NETWORKING)],
        )


@pytest.fixture
def visit(browser, serving):
    """Opens a classifier's page, which must raise no error and ask no other host."""
    pages, faults = [], []

    def open_page(classifier, device=DESKTOP):
        home = f"http://127.0.0.1:{serving(classifier)}/"
        page = browser.new_page(**device)
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda x: x.url.startswith((home, "data:")) or faults.append(x.url))
        assert "default-src 'self'" in page.goto(home).headers["content-security-policy"]
        expect(page.locator("#about")).to_be_visible()
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def give(page, files, through="#choose"):
    chosen = [{"name": name, "mimeType": "", "buffer": content} for name, content in files.items()]
    page.set_input_files(through, chosen)
    expect(page.locator("#download")).to_be_enabled()
    return page.locator(".card").all()


def shown_widths(card):
    script = "x => Promise.all(x.map(image => image.decode().then(() => image.naturalWidth)))"
    return card.locator("img:visible").evaluate_all(script)


def test_each_status_is_put_in_words(visit):
    page = visit(ByColour(("late___blight", "mildew", "rust"), calibration=Calibration(note="Hm.")))
    expect(page.locator("#calibration")).to_have_text("Hm.")
    expect(page.locator("#drawn")).to_be_hidden()
    files = {"a.png": plain(SURE), "b.png": plain(UNSURE), "c.png": plain(UNKNOWN), "d.png": b"?"}
    sure, unsure, unknown, unreadable = give(page, files)

    expect(sure.locator(".verdict")).to_have_text("late blight")
    expect(sure).to_contain_text("86%")
    expect(sure.locator("li")).to_have_text(["mildew 9%", "rust 5%"])
    expect(unsure.locator(".verdict")).to_have_text("Not sure")
    expect(unsure.locator("li")).to_have_text(["late blight 50%", "mildew 45%", "rust 5%"])
    expect(unknown.locator(".verdict")).to_contain_text("No answer")
    assert not [word for word in ("blight", "mildew", "rust", "%") if word in unknown.inner_html()]
    expect(unreadable).to_contain_text("not a JPEG")

    page.click("#clear")
    expect(page.locator(".card")).to_have_count(0)
    page.evaluate(
        """bytes => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.png"));
            dataTransfer.items.add(new File([new Uint8Array(65e6)], "huge.png"));
            document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
        }""",
        list(plain()),
    )
    expect(page.locator(".card")).to_contain_text(["late blight", "over 64 MB"])


def test_a_phone_shows_heatmaps_of_formats_that_it_cannot_read(visit, run):
    model = dataclasses.replace(run.model, novelty=None, drawn=True)
    page = visit(dataclasses.replace(model, classes=tuple(x * 80 for x in "abc")), PHONE)
    expect(page.locator("#drawn")).to_contain_text("mean nothing")
    expect(page.get_by_text("Take a photo")).to_be_visible()
    expect(page.locator("#camera")).to_have_attribute("capture", "environment")
    give(page, {"x" * 90 + ".heic": plain(format="HEIF")}, through="#camera")
    cards = give(page, {"scan.tif": plain(format="TIFF", size=(500, 20))})
    assert [shown_widths(card) for card in cards] == [[500, 500], [48, 48]]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_an_unknown_photo_gets_no_heatmap(visit, run, monkeypatch):
    answer = Classifier.answer
    monkeypatch.setattr(Classifier, "answer", lambda *given: answer(*given[:-1], novelty=2.0))
    [card] = give(visit(run.model), {"a.png": plain()})
    expect(card).to_have_attribute("data-status", "unknown")
    assert shown_widths(card) == [48]


def test_names_stay_text_and_the_csv_is_predicts(visit, tmp_path):
    model = ByColour(("=1+1", MARKUP, '@"a",\nb'))
    files = {
        f"{MARKUP}.png": plain((20, 200, 10)),
        "=SUM(1,2).png": plain(SURE),
        '\'-葉 "é".png': plain((10, 20, 200)),
        "+unknown.png": plain(UNKNOWN),
        "\tunreadable.png": b"?",
    }
    page = visit(model)
    first, *_ = give(page, files)
    expect(first.locator(".name")).to_have_text(f"{MARKUP}.png")
    expect(first.locator(".verdict")).to_have_text(MARKUP)
    expect(page.locator("img[onerror]")).to_have_count(0)

    with page.expect_download() as download:
        page.click("#download")
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    rows = [(name, *model.predict(tmp_path / name)[0].row()[1:]) for name in files]
    assert download.value.path().read_bytes().decode() == csv_text(COLUMNS, rows)
