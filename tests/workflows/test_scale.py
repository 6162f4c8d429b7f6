import os

import jax
import pytest
from PIL import Image

import jaxleaf
from jaxleaf.training import scaling, throughput
from jaxleaf.workflows import scale
from tests.support import TINY, read_rows

# Nearly all the time goes to compiling.
LEAST = {**TINY, "batch_size": 2, "dacnn.depth": 0, "augment.flips": False, "clip_norm": 0.0}


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """A study of few settings, one too large for the machine, and the cache's events in it."""
    own, events = scaling.Setting(2, 2, "float32", "jit"), []
    plan = {
        "strong": [own._replace(devices=1), own],
        "batch": [own, own._replace(batch_size=2048)],
        "parallel": [own, own._replace(parallel="pmap")],
    }
    compile_step = throughput.Stepper.compile

    def record(event, **_):
        events.append(event)

    def watched(stepper):
        jax.monitoring.register_event_listener(record)
        try:
            return compile_step(stepper)
        finally:
            jax.monitoring.unregister_event_listener(record)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scaling, "plan_experiments", lambda *_: plan)
        patch.setattr(throughput, "WINDOW_SECONDS", 0.01)
        patch.setattr(throughput, "_host_memory", lambda: 4e6)
        patch.setattr(throughput.Stepper, "compile", watched)
        folder = tmp_path_factory.mktemp("scale")
        return jaxleaf.scale("dacnn", folder, trace=True, **LEAST), events


def test_each_setting_is_a_row_of_figures_that_agree(measured):
    result, _ = measured
    rows = [row for row in read_rows(result.folder / "scale.csv") if row["status"] == "ok"]
    assert [row["devices"] + row["parallel"] for row in rows] == ["1jit", *["2jit"] * 3, "2pmap"]
    assert {row["device"] for row in rows} == {"virtual CPU device"}
    for _, _, timing, _, _ in (row for row in result.rows if row.timing.fits):
        assert 0 < timing.slowest <= timing.images_per_second <= timing.fastest
        assert timing.compile_seconds > 0
        assert timing.gflops * 1e9 / timing.images_per_second == pytest.approx(
            result.study.flops_per_image
        )
        assert 0 < timing.share_of_matmul < 1
    one, two = rows[:2]
    assert float(two["peak_megabytes"]) < float(one["peak_megabytes"])
    speed_up = float(two["images_per_second"]) / float(one["images_per_second"])
    assert float(two["efficiency"]) == pytest.approx(speed_up / 2, abs=1e-3)


def test_a_batch_that_does_not_fit_is_a_row_that_says_so(measured):
    result, _ = measured
    (row,) = (row for row in read_rows(result.folder / "scale.csv") if row["batch_size"] == "2048")
    assert (row["status"], row["images_per_second"]) == ("out of memory", "")
    assert "out of memory" in str(result)


def test_compilation_is_timed_without_the_cache_which_is_then_back(measured):
    _, events = measured
    assert "/jax/compilation_cache/task_disabled_cache" in events
    assert "/jax/compilation_cache/cache_hits" not in events
    assert jax.config.jax_enable_compilation_cache


def test_plots_and_a_trace_are_saved(measured):
    result, _ = measured
    for name in ("devices", "batches", "steps"):
        with Image.open(result.folder / f"{name}.plot.png") as picture:
            assert picture.width > 500
    assert [path.stat().st_size > 0 for path in result.trace.rglob("*.xplane.pb")] == [True]
    assert "virtual CPU devices share" in str(result)


def test_a_bad_folder_fails_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(jaxleaf.UserError, match="--out"):
        jaxleaf.scale("dacnn", tmp_path / "file" / "out")


def test_a_pretrained_network_is_refused(tmp_path):
    with pytest.raises(jaxleaf.UserError, match="frozen layers"):
        jaxleaf.scale("finetune", tmp_path)


def count_devices(config, trace):
    return jax.device_count()


def test_a_lone_cpu_gets_virtual_devices_though_jax_has_started(monkeypatch):
    monkeypatch.setattr(scale, "run_study", count_devices)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2}, raising=False)
    assert (jax.device_count(), scale._on_virtual_devices(None, None)) == (2, 3)
