import pytest

import jaxleaf
from tests.support import TINY


def test_a_read_only_folder_is_refused_unless_its_run_is_finished(
    run, photos, tmp_path, monkeypatch
):
    monkeypatch.setattr("os.access", lambda *_: False)  # permissions do not bind the root user
    assert jaxleaf.train("dacnn", photos, run.path, **TINY).metrics == run.metrics
    with pytest.raises(jaxleaf.UserError, match=r"can be written to\. Choose another --workdir"):
        jaxleaf.train("dacnn", photos, tmp_path / "new", **TINY)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("evaluate", "predictions.csv"),
        ("evaluate", "report.html"),
        ("audit", "audit.json"),
        ("scale", "scale.csv"),
        ("amplification", "measurements.csv"),
    ],
)
def test_no_command_replaces_a_users_file(command, name, run, photos, tmp_path):
    (tmp_path / name).write_text("mine")
    given = {"evaluate": [run], "audit": [photos], "scale": ["dacnn"], "amplification": []}
    with pytest.raises(jaxleaf.UserError, match=f"{name} is not an earlier result"):
        getattr(jaxleaf, command)(*given[command], out=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_command_replaces_its_own_results(run, photos, tmp_path):
    for _ in range(2):
        assert jaxleaf.audit(photos, out=tmp_path).photos == 60
        assert jaxleaf.evaluate(run, out=tmp_path).metrics["test"] == run.metrics["test"]
