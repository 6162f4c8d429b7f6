import csv
import io
import json
import subprocess
import sys

import pytest

from jaxleaf.cli import main
from jaxleaf.cli.arguments import parse
from jaxleaf.cli.commands import COMMANDS
from tests.support import ROOT, read_rows, tiny_flags


def test_help_names_every_command_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", ROOT / "main.py", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(f"jaxleaf {name}" in done.stdout for name in COMMANDS)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"jax", "numpy", "tensorflow_datasets"}


@pytest.mark.parametrize("before", ["train", "--config=hores"])
def test_a_commands_help_explains_its_flags_and_the_configs_fields(before, capsys):
    assert main.run([before, "--help"]) == 0
    assert {"--workdir=RUN", "--config.data.split_by"} <= set(capsys.readouterr().out.split())


def test_fields_are_parsed_by_type_wherever_they_stand():
    line = "--config.epochs=3 --config dacnn --config.dacnn.widths=8,16 --noconfig.augment.flips"
    assert parse("train", line.split()) == {
        "config": "dacnn",
        "epochs": 3,
        "dacnn.widths": (8, 16),
        "augment.flips": False,
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "Did you mean train?"),
        ("--data=x", "train needs --config"),
        ("--config.epochs=1", "train needs --config"),
        ("--config=missing.py", "There is no config 'missing.py'"),
        ("--config=hores:papr", "no variant 'papr'"),
        ("--config=hores --config.epoch=1", "Did you mean 'epochs'?"),
        ("--config=hores --epochs=1", "Did you mean --config.epochs?"),
        ("--config=hores --config.epochs=many", "--config.epochs=many"),
        ("--config=hores --config.epochs=-1", "config.epochs must be 0 or more"),
        ("--config=hores --config.learning_rate=nan", "learning_rate must be above 0"),
        ("--config=hores --config.parallel=vmap", "one of jit, pmap"),
        ("--config=hores --config.network=vgg", "There is no network 'vgg'"),
        ("--config=hores --config.image_size=60", "a multiple of 8"),
        ("--config=dacnn --config.dacnn.widths=8,0", "whole numbers above 0"),
        ("--config=dacnn --config.dacnn.lrn=off", "lrn to be one of"),
        ("--config=hores --data=nowhere --workdir=run", "no folder or file 'nowhere'"),
        ("--config=hores --workdir=a --workdir=b", "Give --workdir once"),
        ("--config=hores --data=", "Give --data with a value"),
        ("--config=hores photos", "does not take 'photos'"),
        ("--config=hores --process_id=0", "together"),
        ("--config=hores --workdir=~runs/mine", "Write ~/name"),
        ("predict --model=run ~a.jpg", "or else ./~name"),
        ("report --model=run", "write a report.html"),
        ("predict a.jpg", "predict needs --model"),
        ("predict --model=run", "There are no photos"),
        ("predict --model=run a.jpg --out=a.txt", ".csv or a .json"),
        ("evaluate --model=run", "There is no model at run"),
        ("evaluate --model=run --workdir=x", "evaluate has no flag --workdir"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(
    line, message, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert main.run(line.split()) == 2
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
    assert message in err
    assert not list(tmp_path.iterdir())


def test_a_link_to_itself_gets_one_message(tmp_path, capsys):
    (tmp_path / "loop").symlink_to("loop")
    assert main.run(["export", f"--model={tmp_path}", f"--out={tmp_path}/loop/a.onnx"]) == 2
    assert "loop" in capsys.readouterr().err


def test_the_command_trains_the_apis_model_once(run, photos, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for finished in (False, True):
        assert main.run([*tiny_flags(), f"--data={photos}"]) == 0
        out, err = capsys.readouterr()
        assert "Test accuracy 100.00%" in out
        assert ("already finished" in err, "images/s" in err) == (finished, not finished)
    (weights,) = tmp_path.glob("runs/dacnn-photos*/model/weights.safetensors")
    assert weights.read_bytes() == (run.path / "model/weights.safetensors").read_bytes()


def test_predict_gives_a_row_for_each_photo_in_every_form(run, photos, capsys, tmp_path):
    (broken := tmp_path / "broken.jpg").write_text("<html>")
    line = ["predict", f"--model={run.path}", str(photos / "10"), str(broken)]
    assert main.run(line) == 0
    printed = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert list(printed[0]) == ["path", "label", "confidence", "status"]
    expected = [("10", "ok")] * 20 + [("", "unreadable")]
    assert [(row["label"], row["status"]) for row in printed] == expected

    for name in ("answers.csv", "answers.json"):
        assert main.run([*line, f"--out={tmp_path / name}"]) == 0
    assert read_rows(tmp_path / "answers.csv") == printed
    answers = json.loads((tmp_path / "answers.json").read_text())
    assert [answer["path"] for answer in answers] == [row["path"] for row in printed]
    assert sum(answers[0]["probabilities"].values()) == pytest.approx(1)
