"""The manual's commands and Python examples, run in a folder with the files that they name."""

import contextlib
import glob
import json
import re
import shlex
import shutil
import signal
import subprocess

import pytest

import tfds_builders
from jaxleaf.cli.arguments import parse, split_command
from jaxleaf.cli.main import run
from jaxleaf.models.registry import NETWORKS
from jaxleaf.training import scaling, throughput
from tests.manual import PAGES, blocks, commands
from tests.models.checkpoints import write_dinov2
from tests.support import ROOT, finish, start, write_photos

# These need a cluster or a download, so only their flags are checked.
ONLY_PARSED = re.compile(r"--coordinator|--distributed|:resnet")
# The studies' own tests run their lines, and a test below runs the server's.
RUN_ELSEWHERE = re.compile(r"^(reproduce|amplification|serve)")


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
    shutil.copy(folder / "runs/mine/split.csv", folder / "tomato.csv")
    return folder


def shortened(words):
    if words[0] == "scale":  # a batch of one goes to one device, which is what all are set against
        return [*words, "--config.image_size=16", "--config.batch_size=1"]
    if split_command(words)[0] != "train":
        return words
    line, small = " ".join(words), ["--config.image_size=16", "--config.batch_size=8"]
    if "finetune" in line:
        small[0:1] = ["--config.image_size=28", "--config.dinov2.weights=weights"]
    if ":paper" in line and "--data" not in line:  # its own data is a download
        small.append("--data=photos/")
    return [*words, *small, "--config.steps=2"]


@pytest.fixture
def brief_scaling(monkeypatch):
    """One setting, since each must be compiled anew."""
    names = "strong", "weak", "batch", "precision", "parallel"
    monkeypatch.setattr(scaling, "plan_experiments", lambda own, *_: {x: [own] for x in names})
    monkeypatch.setattr(throughput, "WINDOW_SECONDS", 0.01)
    monkeypatch.setattr(throughput, "matmul_flops_per_second", lambda *_: 1e11)


@pytest.mark.usefixtures("brief_scaling")
@pytest.mark.parametrize("page", filter(commands, PAGES), ids=lambda page: page.name)
def test_the_commands_of_a_page_work(page, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    for line in commands(page):
        words = [x for word in shlex.split(line, True) for x in glob.glob(word) or [word]]  # noqa: PTH207
        if ONLY_PARSED.search(line) or RUN_ELSEWHERE.search(line):
            parse(*split_command(words))
        else:
            assert run(shortened(words)) == 0, f"{line}\n{capsys.readouterr().err}"


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_server_answers_the_manuals_request(folder):
    page = ROOT / "docs/serving.md"
    (line,), (request,) = commands(page), (x for x in blocks(page, "sh") if x.startswith("curl"))
    shutil.copy(folder / "leaf.jpg", folder / "other.heic")
    server = start(*shlex.split(line, True), "--port=0", cwd=folder)
    try:
        port = re.search(r"127.0.0.1(:\d+)/", server.stderr.readline())[1]
        words = [*shlex.split(request.replace(":8000", port)), "--noproxy", "*"]
        answers = json.loads(subprocess.check_output(words, cwd=folder))
    finally:
        server.terminate()
        finish(server, 128 + signal.SIGTERM)
    assert [answer["path"] for answer in answers] == ["leaf.jpg", "other.heic"]
    assert {answer["label"] for answer in answers} <= {"1", "2", "10"}


def run_python(page, names, *changes):
    for code in blocks(ROOT / "docs" / page, "python"):
        for old, new in changes:
            code = code.replace(old, new)
        exec(code, names)
    return names


def test_the_examples_of_the_api_work(folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = {}
    for page in ("python.md", "answers.md", "splits.md"):
        run_python(page, names, ("seed=1", "seed=1, steps=2, image_size=16, batch_size=8"))
    assert names["answer"].label in names["model"].classes
    assert names["saliency"].shape == names["images"].shape


def test_the_example_of_amplification_works(capsys):
    run_python("amplification.md", {})
    norms, error = capsys.readouterr().out.splitlines()
    assert "layers_1/conv" in norms
    assert float(error) < 1e-5


def test_the_manuals_network_trains_and_exports(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setitem(
        NETWORKS, "mine", run_python("architecture.md", {"__name__": __name__})["Mine"]
    )
    flags = ["--config=leafnet", "--config.network=mine", "--data=photos/", "--workdir=runs/own"]
    assert run(shortened(flags)) == 0
    assert run(["export", "--model=runs/own", "--out=own.onnx"]) == 0


def test_the_examples_of_datasets_work(folder, cache, monkeypatch):
    monkeypatch.chdir(folder)
    in_cache = "builder_kwargs=", f"data_dir={str(cache / 'datasets')!r}, builder_kwargs="
    names = run_python("datasets.md", {"__name__": __name__}, in_cache)
    assert names["leaves"][0]["image"].shape == (96, 96, 3)
    assert len(names["mine"]["train"]) == 60

    downloads = cache / "datasets/downloads"
    shutil.make_archive(downloads / "jaxleaf_cassava", "zip", "photos")  # as if fetched by hand
    monkeypatch.delattr("tfds_builders.downloads._download")  # its address is made up
    monkeypatch.setitem(tfds_builders.BUILDERS, "cassava", names["Cassava"])
    assert run(["audit", "--data=cassava"]) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
