import shutil

import pytest

import jaxleaf
from jaxleaf.core.runs import is_run
from tests.support import TINY


def test_a_read_only_folder_is_refused_unless_its_run_is_finished(
    run, photos, tmp_path, monkeypatch
):
    monkeypatch.setattr("os.access", lambda *_: False)  # permissions do not bind the root user
    assert jaxleaf.train("dacnn", photos, run.path, **TINY).metrics == run.metrics
    with pytest.raises(jaxleaf.UserError, match=r"can be written to\. Choose another --workdir"):
        jaxleaf.train("dacnn", photos, tmp_path / "new", **TINY)
    assert not list(tmp_path.iterdir())


def test_another_programs_folder_is_refused_at_once_and_left_as_it_was(tmp_path):
    (tmp_path / "config.json").write_text('{"theme": "dark"}')
    with pytest.raises(jaxleaf.UserError, match="something other than a run"):
        jaxleaf.train("dacnn", tmp_path / "never opened", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["config.json"]


def test_a_run_of_folds_is_known_without_its_hidden_files(run, tmp_path):
    shutil.copy(run.path / "config.json", tmp_path)
    assert is_run(tmp_path)


def test_damaged_scores_are_named_and_made_again_once_deleted(run, photos, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "metrics.json").write_text('{"test": {')
    with pytest.raises(jaxleaf.UserError, match=r"metrics\.json is damaged.*delete it"):
        jaxleaf.train("dacnn", photos, copy, **TINY)
    (copy / "metrics.json").unlink()
    assert jaxleaf.train("dacnn", photos, copy, **TINY).metrics == run.metrics


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("metrics.json", "notes"),
        ("metrics.json", "macro_f1"),
        ("metrics.json", "leaky"),
        ("config.json", "sources"),
    ],
)
def test_an_entry_that_a_runs_file_lacks_is_named(name, entry, run, photos, tmp_path):
    file = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("*.html")) / name
    file.write_text(file.read_text("utf-8").replace(f'"{entry}"', '"other"'), "utf-8")
    message = f"{name} is damaged .it lacks '{entry}'"
    with pytest.raises(jaxleaf.UserError, match=message):
        jaxleaf.train("dacnn", photos, file.parent, **TINY)
    with pytest.raises(jaxleaf.UserError, match=message):
        jaxleaf.evaluate(file.parent, out=tmp_path / "scores")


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
