import contextlib
import gc
import logging
import re
import subprocess
import sys
import warnings

import chex
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxleaf.core.errors import UserError
from jaxleaf.training.checkpoints import Checkpoints, Progress
from jaxleaf.training.focus import Attention
from jaxleaf.training.state import TrainState
from tests.support import ROOT


def progress_at(step, layers=3):
    rng = np.random.default_rng(step)
    params = {f"layer{n}": jnp.asarray(rng.random(600, np.float32)) for n in range(layers)}
    state = TrainState(jnp.int32(step), jnp.zeros(2, jnp.uint32), params, {}, ())
    attention = Attention(*rng.random((2, 5), np.float32))
    return Progress(state, state.variables, [{"step": step, "validation/loss": 1 / 3}], attention)


@pytest.fixture(params=["plain", "trial [2]"])  # Orbax lays these out in two ways
def saved(request, tmp_path):
    with contextlib.closing(Checkpoints(tmp_path / request.param)) as checkpoints:
        checkpoints.save(progress_at(7))
    with contextlib.closing(Checkpoints(tmp_path / request.param)) as checkpoints:
        yield checkpoints
    gc.collect()  # a read that was abandoned then fails this test, and not some later one


def test_a_checkpoint_holds_all_of_the_progress(saved):
    chex.assert_trees_all_equal(saved.restore(progress_at(0)), progress_at(7))


def _flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    "damage", [_flip_a_bit, lambda file: file.write_bytes(b""), lambda file: file.unlink()]
)
def test_each_damaged_file_is_named(saved, damage):
    files = [file for file in saved.folder.glob("7/*/**/*") if file.is_file()]
    files = [file for file in files if file.name != "commit_success.txt"]  # which is never read
    assert len(files) > 5
    for file in files:
        content = file.read_bytes()
        damage(file)
        # A bit that flips in the list of checksums blames a file in that list.
        named = "" if file.name == "sha256.json" else re.escape(str(file))
        with pytest.raises(UserError, match=f"{named} is missing or has changed.*from step 0"):
            saved.restore(progress_at(0))
        file.write_bytes(content)


@pytest.mark.parametrize(
    "change",
    [
        {"key": np.zeros(3, np.uint32)},
        {"key": np.zeros(2, np.int32)},
        {"params": {}},
        {"optimiser": (optax.EmptyState(),)},
    ],
)
def test_the_checkpoint_of_another_network_or_optimiser_is_refused(saved, change):
    fresh = progress_at(0)
    with pytest.raises(UserError, match="of another shape"):
        saved.restore(fresh._replace(state=fresh.state._replace(**change)))


def test_a_save_that_succeeds_leaves_nothing_muted(saved):
    def settings():
        logs = [[*logging.getLogger(name).filters] for name in ("absl", "asyncio")]
        return sys.unraisablehook, [*warnings.filters], logs

    before = settings()
    saved.save(progress_at(8))
    assert settings() == before


# In a process of its own, since the writes that Orbax abandons outlive the test.
_FULL_DISK = """
import gc, resource, sys
from tests.training.test_checkpoints import *
from pathlib import Path

progress = progress_at(7, layers=40)  # enough that some writes have not begun when one fails
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for attempt in range(25):
    with pytest.raises(UserError, match=r"File too large\\). Check that the disk has room"):
        Checkpoints(Path(sys.argv[1], str(attempt))).save(progress)
    gc.collect()
logging.getLogger("absl").error("the caller's own")
"""


def test_a_save_to_a_full_disk_raises_one_error_and_prints_nothing(tmp_path):
    command = [sys.executable, "-B", "-c", _FULL_DISK, tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert not re.search("Traceback|never awaited|Task was destroyed", done.stderr), done.stderr
    assert "the caller's own" in done.stderr
