import shutil

import numpy as np
import pytest
from scipy import stats

import jaxleaf
from jaxleaf.cli.main import run as command
from jaxleaf.core.files import write_json
from jaxleaf.workflows.marks import Mark, write_marks


@pytest.fixture
def results(tmp_path):
    """Writes the results of a model that is right on all but the `wrong` photos."""

    def write(name, wrong=(), photos=range(100), shots=1, truth="rust"):
        marks = [
            Mark(f"/{name}/{i}", f"{i:x}", name, f"={i // shots}", truth, truth, "ok", 0.9)
            for i in photos
        ]
        marks = [m._replace(label="x") if int(m.sha256, 16) in wrong else m for m in marks]
        write_marks(tmp_path / name, marks)
        write_json(tmp_path / name / "metrics.json", {})
        return tmp_path / name

    return write


def test_with_a_photo_to_a_leaf_it_is_mcnemars_exact_test(results):
    first, second = results("a", range(3)), results("b", range(1, 15), photos=range(99, -1, -1))
    (pair,) = jaxleaf.compare(first, second).pairs
    assert (pair.accuracies, pair.alone_right) == ((0.97, 0.86), (12, 1))
    assert pair.p_value == pytest.approx(stats.binomtest(12, 13).pvalue)
    assert 0 < pair.difference.low < 0.11 < pair.difference.high
    assert pair.better == jaxleaf.compare(second, first).pairs[0].better == str(first)


def test_many_shots_of_few_leaves_show_no_difference(results):
    (pair,) = jaxleaf.compare(results("a"), results("b", range(12), shots=4)).pairs
    assert (pair.groups, pair.p_value, pair.better) == (25, pytest.approx(2 / 2**3), None)


def test_equal_answers_do_not_prove_equal_models(results):
    (pair,) = jaxleaf.compare(results("a"), results("b")).pairs
    assert pair.p_value == 1
    assert pair.difference.low < -0.02 < 0.02 < pair.difference.high


def test_only_shared_photos_count(results):
    outcome = jaxleaf.compare(results("a", range(40)), results("b", photos=range(40, 120)))
    assert (outcome.pairs[0].accuracies, outcome.pairs[0].unshared) == ((1, 1), (40, 20))
    assert "40 of the first's and 20 of the second's" in str(outcome)
    for other in (results("c", photos=range(100, 120)), results("d", truth="mildew")):
        with pytest.raises(jaxleaf.UserError, match="share no test photo"):
            jaxleaf.compare(results("a"), other)


def test_more_runs_raise_the_p_values(results):
    runs = results("a"), results("b", range(6)), results("c", range(20))
    outcome = jaxleaf.compare(*runs, results("d", photos=[500]))
    plain = 2 / 2.0 ** np.array([6, 20, 14])
    assert [pair.p_value for pair in outcome.pairs] == pytest.approx(plain * [1, 3, 2])
    assert str(outcome).count("share no test photo") == 3


def test_mistaken_arguments_are_named(results, tmp_path):
    first, second = results("a"), results("b")
    (second / "marks.csv").write_text("path\n1,2\n")
    for runs, cause in [
        ([first], "two runs or more"),
        ([first, first], "each given once"),
        ([first, tmp_path], "no finished results"),
        ([first, second], "missing or damaged"),
    ]:
        with pytest.raises(jaxleaf.UserError, match=cause):
            jaxleaf.compare(*runs)


def test_a_run_pairs_with_an_evaluation_of_its_moved_photos(run, photos, tmp_path, capsys):
    moved = jaxleaf.evaluate(run, shutil.copytree(photos, tmp_path / "moved"), tmp_path / "out")
    assert command(["compare", str(run.path), str(moved.path)]) == 0
    out = capsys.readouterr().out
    assert "No difference is shown" in out
    assert f"the same {run.metrics['test']['count']} photos" in out
