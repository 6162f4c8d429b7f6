import shutil
from html.parser import HTMLParser

import jaxleaf
from jaxleaf.reports.summary import describe, percent
from tests.support import COLOURS, TINY, read_rows, write_photos


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def pictures(self, kind):
        return [attributes for _, attributes in self.tags if attributes.get("alt") == kind]


def test_it_opens_with_the_score_and_needs_no_other_file(run):
    page, (low, _) = Page(run.path), run.metrics["test"]["intervals"]["accuracy"]
    opening = page.text[: page.text.index("Training")]
    for words in ("100.0% of 12 test photos", f"{low:.1%} to 100.0%", "Shortcut: border pixels"):
        assert words in opening
    note = run.model.calibration.note
    assert note == run.metrics["calibration"]["note"]
    assert note in page.text
    assert note in str(run)
    links = [value for _, a in page.tags for name, value in a.items() if name in ("src", "href")]
    assert {link[:11] for link in links} == {"data:image/"}


def test_the_surest_mistakes_come_first_with_heatmaps(run, tmp_path):
    photos = write_photos(tmp_path / "photos", {"1": COLOURS["2"], "10": COLOURS["10"]}, 15, seed=1)
    result = jaxleaf.evaluate(run, photos, tmp_path / "out")
    page = Page(result.path)
    wrong = sorted((a for a in result.predictions if a.label == "2"), key=lambda a: -a.confidence)
    assert [page.text.find(a.path) > 0 for a in wrong] == [True] * 12 + [False] * 3
    assert page.text.index(wrong[0].path) < page.text.index(wrong[11].path)
    assert len(page.pictures("Its heatmap")) == 12
    assert "15 × 1 taken for 2" in page.text
    assert "not shown to beat naming the largest class" in page.text


def test_names_stay_text_and_a_lost_report_is_remade_without_the_photos(tmp_path):
    name = "=<script>alert(1)<b a='\"&amp;"
    colours = dict(zip([name, "{{ 7 * 7 }}", "叶"], COLOURS.values(), strict=True))
    photos = write_photos(tmp_path / "<i>photos", colours)
    run = jaxleaf.train("dacnn", photos, tmp_path / "<u>run", **TINY)
    page = Page(run.path)
    assert not {"script", "i", "u"} & {tag for tag, _ in page.tags}
    assert all(label in page.text for label in colours)
    assert f"'{name}" in {row["truth"] for row in read_rows(run.path / "marks.csv")}

    (run.path / "report.html").unlink()
    jaxleaf.train("dacnn", shutil.move(photos, tmp_path / "moved"), run, **TINY)
    assert Page(run.path).text.count("The photo can no longer be read.") == 3


def test_only_a_perfect_score_reads_as_one():
    assert [percent(x) for x in (1, 0.99999, 1e-5, 0)] == ["100.0%", "99.9%", "0.1%", "0.0%"]


def test_few_photos_from_scratch_are_pointed_to_a_pretrained_network(run):
    metrics = run.metrics | {"from_scratch": True}
    assert "try --config=finetune" in describe(metrics)
    for change in ({"from_scratch": False}, {"drawn": True}, {"photos": {"train": 5000}}):
        assert "finetune" not in describe(metrics | change)
