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
