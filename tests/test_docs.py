"""The manual's commands and Python examples, run in a folder with the files that they name."""

import contextlib
import glob
import re
import shlex
import shutil

import pytest

from jaxleaf.cli.arguments import parse, split_command
from jaxleaf.cli.main import run
from tests.models.checkpoints import write_dinov2
from tests.support import ROOT, write_photos

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These need hours, a download or a client, and have tests of their own. Their flags are checked.
ONLY_PARSED = re.compile(r"^(reproduce|amplification|scale|serve)|:paper|:resnet|tomato\.csv")


def blocks(page, language):
    found = re.findall(r"```(\w*)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    return [text for named, text in found if named in language]


def commands(page):
    text = "".join(blocks(page, ("", "sh"))).replace("\\\n", " ")
    lines = re.findall(r"(?:^jaxleaf|python main\.py) (.*)", text, re.MULTILINE)
    return [re.sub(r"\[.*?\]", "", line) for line in lines]


@pytest.fixture(scope="module")
def folder(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "configs", folder / "configs")
    shutil.copytree(photos, folder / "photos")
    write_photos(folder / "field", each=10, seed=1)
    shutil.copytree(folder / "field" / "1", folder / "new_photos")
    shutil.copytree(photos, folder / "lab")
    shutil.copy(next(photos.rglob("*.png")), folder / "leaf.jpg")
    (folder / "weights").mkdir()
    write_dinov2(folder / "weights")
    with contextlib.chdir(folder):
        assert run(shortened(["--config=leafnet", "--data=photos/", "--workdir=runs/mine"])) == 0
    return folder


def shortened(words):
    if split_command(words)[0] != "train":
        return words
    small = ["--config.image_size=16"]
    if any("finetune" in word for word in words):
        small = ["--config.image_size=28", "--config.dinov2.weights=weights"]
    return [*words, *small, "--config.steps=2", "--config.batch_size=8"]


@pytest.mark.parametrize("page", filter(commands, PAGES), ids=lambda page: page.name)
def test_the_commands_of_a_page_work(page, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    for line in commands(page):
        words = [x for word in shlex.split(line, True) for x in glob.glob(word) or [word]]  # noqa: PTH207
        if ONLY_PARSED.search(line):
            parse(*split_command(words))
        else:
            assert run(shortened(words)) == 0, f"{line}\n{capsys.readouterr().err}"


def test_the_python_examples_work(folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = {}
    for page in ("python", "answers", "splits", "architecture"):
        for code in blocks(ROOT / "docs" / f"{page}.md", ("python",)):
            exec(code.replace("seed=1", "seed=1, steps=2, image_size=16, batch_size=8"), names)
    assert names["answer"].label in names["model"].classes
    assert names["saliency"].shape == names["images"].shape


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
