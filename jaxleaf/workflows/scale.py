"""`scale`: how a config's training step scales over devices, batch sizes and precisions."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from jaxleaf.core import runs
from jaxleaf.core.config import ConfigSource
from jaxleaf.core.cores import usable_cores
from jaxleaf.core.errors import UserError
from jaxleaf.core.outputs import PLOT_SUFFIX, check_output
from jaxleaf.models.backbone import Backbone
from jaxleaf.models.registry import NETWORKS
from jaxleaf.reports.scale import TABLE, Scaling, write_scaling
from jaxleaf.training.hosts import on_main_process, require_agreement
from jaxleaf.training.scaling import Study, run_study
from jaxleaf.workflows.recipes import completed_config, requested_config

# Reads `run_study` and its arguments from a file, and leaves the result there. Ctrl-C ends it
# without a word, and so does its parent's end, which closes its input.
_CHILD = """
import os, pathlib, pickle, signal, sys, threading
threading.Thread(target=lambda: os.read(0, 1) or os._exit(1), daemon=True).start()
signal.signal(signal.SIGINT, signal.SIG_DFL)
file = pathlib.Path(sys.argv[1])
function, *arguments = pickle.loads(file.read_bytes())
file.write_bytes(pickle.dumps(function(*arguments)))
"""


def scale(
    config: ConfigSource, out: runs.PathLike | None = None, trace: bool = False, **fields: Any
) -> Scaling:
    """Times a config's training step in several settings, and writes scale.csv and plots.

    On several hosts, every process calls this, and one writes.

    Args:
        config: a bundled config's name or a file, with an optional `:paper`; or a ConfigDict.
        out: the folder to write to; by default one under `runs/`, named for the config.
        trace: also save a profiler trace of the config's own setting, under `trace/`.
        **fields: changes to the config, such as `batch_size=128`.
    """
    config = requested_config(config, None, fields)
    if issubclass(NETWORKS.get(config.network, object), Backbone):
        raise UserError(
            f"{config.network} runs its frozen layers once, not at each step, so a step's speed "
            "says nothing of it. Time a network that is trained from scratch, such as leafnet."
        )
    config = completed_config(config)
    require_agreement(repr((config.to_dict(), trace)), "config or --trace")
    folder = Path("runs", f"scale-{config.name}") if out is None else Path(out).expanduser()
    on_main_process(lambda: check_output(folder / TABLE, "experiment,device,", f"*{PLOT_SUFFIX}"))

    profile = folder / "trace" if trace else None
    study = (_on_virtual_devices if _needs_virtual_devices(config) else run_study)(config, profile)
    on_main_process(lambda: write_scaling(study, folder))
    traced = any(row.setting == study.own and row.timing.fits for row in study.rows)
    return Scaling(study, folder, profile if traced else None)


def _needs_virtual_devices(config: ConfigDict) -> bool:
    """Whether there is one CPU device, only because nobody asked for a number."""
    lone = jax.default_backend() == "cpu" and jax.device_count() == 1
    # Another process would not know a network that the caller has added to the registry.
    bundled = NETWORKS[config.network].__module__.startswith("jaxleaf.")
    return lone and jax.config.values["jax_num_cpu_devices"] < 0 and bundled


def _on_virtual_devices(config: ConfigDict, trace: Path | None) -> Study:
    """Runs the study in a new process, with a device for each core.

    JAX fixes its devices when it starts. This way the caller may have started it already, and what
    the caller does next is not spread over virtual devices.
    """
    environment = {
        **os.environ,
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(max(usable_cores(), 2)),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "study")
        file.write_bytes(pickle.dumps((run_study, config, trace)))
        command = [sys.executable, "-P", "-c", _CHILD, str(file)]
        with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as child:
            status = child.wait()
        if status:
            raise UserError(
                f"The measuring process ended with status {status}. If it gave no reason above, "
                "memory ran out: choose a smaller batch_size or image_size."
            )
        return pickle.loads(file.read_bytes())
