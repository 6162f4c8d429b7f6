import csv

import numpy as np
import pytest

from jaxleaf.analysis.branch_study import Plan, Setting
from jaxleaf.core.errors import UserError
from tests.manual import run_first_command


def test_a_tiny_study_measures_judges_and_writes(tmp_path, monkeypatch):
    tiny = Plan(depths=(3,), seeds=2, steps=30)
    monkeypatch.setattr("jaxleaf.workflows.amplification.Plan", lambda: tiny)
    result = run_first_command("amplification.md", f"--out={tmp_path}")

    assert [verdict.outcome for verdict in result.verdicts[:4]] == ["holds", "fails"] * 2
    # Thirty steps are too few to converge, so nothing that depends on it has a winner.
    assert {verdict.outcome for verdict in result.verdicts[-3:]} == {"inconclusive"}
    runs = result.measurements.runs
    assert len({run.losses.tobytes() for run in runs.values()}) == len(runs) == 7
    for run in runs.values():
        assert run.gradient_norms.shape == (2, 30, 3)
        assert np.all(run.losses[:, -10:].mean(1) < run.losses[:, :10].mean(1))

    assert "0.0476" in str(result)
    page = (tmp_path / "amplification.html").read_text("utf-8")
    assert page.count("<table") == 6 and result.verdicts[0].claim in page
    assert page.count("data:image/png") == len(list(tmp_path.glob("*.plot.png"))) == 4
    with (tmp_path / "measurements.csv").open(encoding="utf-8") as file:
        row = next(row for row in csv.DictReader(file) if row["measure"] == "accuracy")
    assert float(row["value"]) == pytest.approx(runs[Setting(3, False)].accuracy[0])


@pytest.mark.parametrize("wrong", [{"depths": ()}, {"depths": (4, 2)}, {"seeds": 1}, {"steps": 0}])
def test_an_impossible_plan_is_refused(wrong):
    with pytest.raises(UserError, match="A plan needs"):
        Plan(**wrong)
