import dataclasses
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

from jaxleaf.core import runs
from jaxleaf.core.config import flatten, load_config
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import write_json
from jaxleaf.data.batches import Examples
from jaxleaf.data.dataset import open_dataset
from jaxleaf.data.noise import LEVELS, NOISES
from jaxleaf.data.paper_augmentations import gaussian_noise
from jaxleaf.reports import reproduction
from jaxleaf.workflows.reproduce import plans, reproduce, sides, study, trials
from tests.manual import run_first_command
from tests.support import read_rows

PHOTOS = 120


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Two classes, told apart by colour; each leaf has three photos."""
    folder, rng = tmp_path_factory.mktemp("leaves"), np.random.default_rng(0)
    rows = ["path,label,group"]
    for number in range(PHOTOS):
        label = number % 2
        pixels = rng.integers(0, 150, (8, 8, 3), np.uint8)
        pixels[..., label] += 100
        Image.fromarray(pixels).save(folder / f"{number:03}.png")
        rows.append(f"{number:03}.png,class{label},leaf{label}-{number // 6}")
    (folder / "photos.csv").write_text("\n".join(rows))
    return folder / "photos.csv"


@pytest.fixture
def pretend(monkeypatch):
    """Replaces training by made-up outcomes: all right, but for the arms and heads in `poor`."""

    def install(poor=(), unconverged=(), plots=False):
        def run_trial(trial, dataset, sides, path):
            arm, config, count = trial.arm.name, trial.config, len(sides["test"])
            steps = range(config.evaluate_every, config.steps + 1, config.evaluate_every)
            accuracy = 0.5 if arm in unconverged else 1.0
            curves = {"train/accuracy": accuracy, "validation/accuracy": accuracy}
            tests = ["clean", "copies", *(f"{kind} {x}" for kind in NOISES for x in LEVELS)]
            tests += [f"{head} {s}" for head in ("softmax", "svm", "knn", "forest") for s in steps]
            marks = {
                test: ("100" if {arm, test.split()[0]} & set(poor) else "111") * (count // 3)
                + "1" * (count % 3)
                for test in tests
            }
            marks["copies"] *= 6
            history = [{"step": step, **curves} for step in steps]
            write_json(path, vars(trials.Outcome(history, marks, 60.0)))

        monkeypatch.setattr(study, "run_trial", run_trial)
        if not plots:
            monkeypatch.setattr(reproduction, "line_plot", lambda panels: b"")

    return install


def outcomes(found):
    return [verdict.outcome for verdict in found.verdicts]


@pytest.mark.parametrize("paper", plans.ARMS)
def test_the_paper_budget_changes_only_what_makes_an_arm(paper):
    original = dict(flatten(load_config(f"{paper}:paper")))
    planned = plans.plan_trials(paper, plans.find_budget(paper, "paper"), None)
    assert len(planned) == 3 * len(plans.ARMS[paper])
    for trial in planned:
        changed = {name for name, value in flatten(trial.config) if value != original[name]}
        assert changed <= {"seed", "data.split_by", *trial.arm.changes}
        assert (trial.config.data.split_by == "group") == (trial.arm.split == "leaf")


@pytest.mark.parametrize("budget", ["smoke", "cpu", "paper"])
@pytest.mark.parametrize(
    ("paper", "arms"),
    [
        ("hores", ["conventional", "feedback", "horesnet", "by_image"]),
        ("hores", ["after", "before"]),
        ("dacnn", ["dacnn", "after", "before"]),
    ],
)
def test_arms_that_are_compared_get_equal_steps_and_seeds(paper, arms, budget):
    planned = plans.plan_trials(paper, plans.find_budget(paper, budget), None)
    configs = [
        trials.resolved_config(trial, 7336 * (6 if trial.arm.split == "copies" else 1))
        for trial in planned
        if trial.arm.name in arms
    ]
    assert len({(c.steps, c.evaluate_every, c.learning_rate) for c in configs}) == 1
    assert len(configs) == len(arms) * (1 if budget == "smoke" else 3)


def test_each_split_leaks_just_what_it_says(table):
    splits = sides.Splits.make(load_config("hores:paper"), open_dataset(table, 64), most_photos=0)

    def shared(name, unit):
        train, test = (unit[splits.sides[name][side] % PHOTOS] for side in ("train", "test"))
        return np.isin(test, train).mean()

    assert shared("leaf", splits.leaves) == 0
    assert shared("image", splits.leaves) > 0.5
    assert shared("image", np.arange(PHOTOS)) == 0
    assert shared("copies", np.arange(PHOTOS)) > 0.9
    dealt = np.concatenate(list(splits.sides["copies"].values()))
    assert len(set(dealt)) == len(dealt)
    assert len(splits.sides["copies"]["train"]) == 6 * len(splits.sides["image"]["train"])


def test_a_copy_is_the_same_whatever_is_asked_for_with_it(table):
    dataset = open_dataset(table, 16)
    examples = sides.examples_of(dataset, sides.with_copies(np.arange(10), PHOTOS))
    together, photos = examples.images(np.arange(60)), dataset.images(np.arange(10))
    some = np.array([59, 12, 3, 12, 31])
    np.testing.assert_array_equal(examples.images(some), together[some])
    np.testing.assert_array_equal(examples.labels, np.tile(dataset.labels[:10], 6))
    np.testing.assert_array_equal(together[:10], photos)
    np.testing.assert_array_equal(together[40:50], photos[:, :, ::-1])
    noisy = 255 * gaussian_noise(jax.random.key(PHOTOS + 2), photos[2] / np.float32(255))
    np.testing.assert_allclose(together[12], noisy, atol=0.51)


def test_noise_has_its_variance_at_the_input_and_belongs_to_the_photo():
    grey = Examples(np.zeros(2, int), lambda few: np.full((len(few), 64, 64, 3), 128, np.uint8))
    noisy = trials.with_noise(grey, "gaussian", 0.01)
    first, second = noisy.images(np.array([0, 1]))
    assert np.var(first / 255) == pytest.approx(0.01, rel=0.05)
    assert (first != second).mean() > 0.9
    np.testing.assert_array_equal(noisy.images(np.array([1, 0]))[0], second)


def test_hores_tables_and_verdicts_follow_the_trials(table, pretend, tmp_path):
    pretend(poor=["conventional", "feedback", "before"], unconverged=["by_image"], plots=True)
    found = run_first_command("horesnet.md", f"--data={table}", f"--out={tmp_path}")
    assert outcomes(found) == ["holds", "not checkable", "holds", "inconclusive", "fails"]
    assert found.cpu_seconds == 18 * 60
    assert "100.00 ± 0.00  91.79" in str(found)

    scores = read_rows(tmp_path / "scores.csv")
    cell = ("table7", "Feedback", "level 0.01")
    rows = [row for row in scores if (row["section"], row["result"], row["condition"]) == cell]
    assert [(row["seed"], row["paper"]) for row in rows] == [(seed, "0.8301") for seed in "012"]
    assert float(rows[0]["accuracy"]) == pytest.approx(1 / 3)
    page = (tmp_path / "reproduction.html").read_text("utf-8")
    assert all(f"Table {number}:" in page for number in range(4, 9))
    assert "input size of 64 px" in page
    assert (tmp_path / "noise.plot.png").read_bytes().startswith(b"\x89PNG")


def test_dacnn_names_no_winner_over_an_unconverged_network(table, pretend, tmp_path):
    pretend(poor=["knn", "forest", "lenet5", "zfnet", "alexnet"], unconverged=["zfnet"])
    found = run_first_command("dacnn.md", f"--data={table}", f"--out={tmp_path}")
    assert outcomes(found)[:5] == ["inconclusive", "not checkable", "holds", *["not shown"] * 2]
    rows = [row for row in read_rows(tmp_path / "comparisons.csv") if row["section"] == "figure5"]
    assert {row["second"]: (row["outcome"], row["seed_error"]) for row in rows} == {
        "Inception V3": ("within noise", ""),
        "ZFNet": ("inconclusive", ""),
        "AlexNet": ("higher", ""),
        "LeNet-5": ("higher", "0.0"),
    }
    assert "higher (one seed)" in found.verdicts[0].evidence
    assert "ZFNet (not converged)" in str(found)


def test_drawn_leaves_are_marked_in_every_output(table, pretend, tmp_path, monkeypatch):
    pretend()
    drawn, titles = dataclasses.replace(open_dataset(table, 64), drawn=True), []
    monkeypatch.setattr(study, "open_dataset", lambda *_: drawn)
    monkeypatch.setattr(reproduction, "line_plot", lambda panels: titles.extend(panels) or b"")
    assert "drawn, not photographed" in str(reproduce("hores", table, "smoke", tmp_path))
    assert "drawn, not photographed" in (tmp_path / "reproduction.html").read_text("utf-8")
    assert {"drawn" in panel.title for panel in titles} == {True}
    assert {row["drawn"] for file in tmp_path.glob("*.csv") for row in read_rows(file)} == {"True"}


def test_a_folder_holds_one_study(table, pretend, tmp_path, monkeypatch):
    pretend()
    monkeypatch.chdir(tmp_path)
    found = reproduce("hores", table, "smoke")
    assert found.folder.parent.name == "runs"

    monkeypatch.delattr(study, "run_trial")  # nothing below may train
    moved = shutil.copytree(table.parent, tmp_path / "moved") / table.name
    assert str(reproduce("hores", moved, "smoke")) == str(found)
    moved.write_text(table.read_text().rpartition("\n")[0])
    others = [("dacnn", table, "smoke"), ("hores", table, "cpu"), ("hores", moved, "smoke")]
    for other in others:
        with pytest.raises(UserError, match=r"holds another run.*--out"):
            reproduce(*other, out=found.folder)
    with runs.claimed(found.folder), pytest.raises(UserError, match="busy"):
        reproduce("hores", table, "smoke")
    with pytest.raises(UserError, match="something other"):
        reproduce("hores", table, "smoke", out=moved.parent)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("resnet",), "hores or dacnn"), (("hores", None, "gpu"), "smoke, cpu, paper")],
)
def test_a_wrong_name_is_told_the_choices(arguments, message):
    with pytest.raises(UserError, match=message):
        reproduce(*arguments)


def test_an_interrupted_study_ends_as_an_unbroken_one(table, tmp_path, monkeypatch, capsys):
    arm = plans.Arm("tiny", "Tiny", {"augment.dacnn": False}, "image", ("heads", "copies", "noise"))
    changes = {"image_size": 16, "batch_size": 8, "steps": 30, "evaluate_every": 10}
    options = {"dacnn": {"widths": (4,), "depth": 0, "dense": (8,)}}
    budget = plans.Budget({**changes, "learning_rate": 0.03}, options=options, seeds=1)
    monkeypatch.setitem(plans.ARMS, "dacnn", (arm,))
    monkeypatch.setitem(plans.BUDGETS["dacnn"], "smoke", budget)

    def finish(name):
        with study.finished_study("dacnn", table, "smoke", tmp_path / name) as finished:
            return finished

    def stop_at_step_20(path, value):
        if path.name == "step20.json":
            raise KeyboardInterrupt
        write_json(path, value)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trials, "write_json", stop_at_step_20)
        finish("broken")
    resumed = finish("broken")
    assert "Resuming from step 10." in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "broken" / "trials").iterdir()] == ["tiny-seed0.json"]

    ours, unbroken = resumed.outcomes["tiny-seed0"], finish("unbroken").outcomes["tiny-seed0"]
    assert (ours.history, ours.marks) == (unbroken.history, unbroken.marks)
    assert {"svm 10", "forest 20", "hybrid 0.02"} <= ours.marks.keys()
    assert resumed.result("tiny", "clean").score.mean > 0.9
    assert len(ours.marks["copies"]) == 6 * len(ours.marks["clean"]) == 6 * PHOTOS // 5
