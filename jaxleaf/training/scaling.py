"""The scaling experiments: each changes one thing in the config's own setting."""

import contextlib
import dataclasses
import math
import socket
import statistics
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from jaxleaf.core.config import load_config
from jaxleaf.core.progress import progress_bar
from jaxleaf.training import throughput
from jaxleaf.training.devices import Devices
from jaxleaf.training.flops import training_flops
from jaxleaf.training.hosts import is_main_process
from jaxleaf.training.memory import OutOfMemoryError, naming_lack_of_memory
from jaxleaf.training.state import TrainState

OVER_DEVICES = ("strong", "weak")
_TRACED_CALLS = 3


class Setting(NamedTuple):
    devices: int
    batch_size: int
    precision: str
    parallel: str


class Timing(NamedTuple):
    """What was measured of a setting: NaN if it ran out of memory."""

    steps_per_dispatch: float = math.nan
    images_per_second: float = math.nan  # in the median window
    slowest: float = math.nan
    fastest: float = math.nan
    compile_seconds: float = math.nan
    peak_megabytes: float = math.nan  # on each device, by the compiled step's memory analysis
    gflops: float = math.nan  # a second, of useful work on all the devices
    matmul_gflops: float = math.nan  # on the same devices, in the same precision

    @property
    def fits(self) -> bool:
        return not math.isnan(self.images_per_second)

    @property
    def share_of_matmul(self) -> float:
        return self.gflops / self.matmul_gflops


class Row(NamedTuple):
    experiment: str
    setting: Setting
    timing: Timing
    speed_up: float  # over one device in `OVER_DEVICES`, else over the config's own setting
    efficiency: float  # the speed-up for each device; NaN outside `OVER_DEVICES`


@dataclasses.dataclass(frozen=True)
class Study:
    """The rows of all experiments, and what they were measured on."""

    name: str
    image_size: int
    flops_per_image: int
    device_kind: str
    virtual: bool  # whether the devices are shares of the same CPU cores
    devices: int
    hosts: int
    own: Setting
    rows: tuple[Row, ...]


def plan_experiments(
    own: Setting, devices_per_host: int, hosts: int, on_cpu: bool
) -> dict[str, list[Setting]]:
    """Devices double within a host, and then hosts double. A batch must divide among them."""
    counts = {*_doublings(devices_per_host), *(devices_per_host * n for n in _doublings(hosts))}
    counts = {*counts, own.devices}
    # A small network needs far larger batches to fill an accelerator than to fill a CPU.
    factors = (0.25, 0.5, 1, 2, 4) if on_cpu else (0.25, 0.5, 1, 2, 4, 8, 16)
    shares = {math.ceil(factor * own.batch_size / own.devices) for factor in factors}
    return {
        "strong": [own._replace(devices=n) for n in sorted(counts) if own.batch_size % n == 0],
        "weak": [own._replace(devices=n, batch_size=n * own.batch_size) for n in sorted(counts)],
        "batch": [own._replace(batch_size=share * own.devices) for share in sorted(shares)],
        "precision": [own._replace(precision=name) for name in ("float32", "bfloat16")],
        "parallel": [own._replace(parallel=name) for name in ("jit", "pmap") if hosts == 1],
    }


def _doublings(last: int) -> list[int]:
    return [*(2**power for power in range(last.bit_length())), last]


def run_study(config: ConfigDict, trace: Path | None = None) -> Study:
    """Measures each setting once. All processes call this together, and get the same result.

    Args:
        config: a checked config.
        trace: a folder for a profile of the config's own setting.
    """
    usual = Devices.for_batch(config.batch_size, config.parallel, per_core=False)
    precision = np.dtype(usual.dtype(config.precision)).name
    own = Setting(usual.count, config.batch_size, precision, config.parallel)
    experiments = plan_experiments(own, jax.local_device_count(), jax.process_count(), usual.on_cpu)
    settings = dict.fromkeys([own, *(s for series in experiments.values() for s in series)])

    timings = {}
    with progress_bar("Timing", len(settings), "setting", disable=not is_main_process()) as bar:
        trainer = throughput.endless_trainer(config, usual)
        state = jax.device_get(trainer.initial_state())
        bench = _Bench(config, state, training_flops(trainer.network, config.image_size))
        for setting in settings:
            timings[setting] = bench.time_on_all_hosts(setting, trace if setting == own else None)
            bar.update()

    return Study(
        name=config.name,
        image_size=config.image_size,
        flops_per_image=bench.flops_per_image,
        device_kind=usual.first.device_kind,
        virtual=usual.on_cpu and _share_a_machine(),
        devices=jax.device_count(),
        hosts=jax.process_count(),
        own=own,
        rows=tuple(compare(experiments, timings, own)),
    )


def _share_a_machine() -> bool:
    """Whether there are more devices than machines: several processes may run on one."""
    names = multihost_utils.process_allgather(np.uint32(zlib.crc32(socket.gethostname().encode())))
    return jax.device_count() > len(np.unique(names))


def compare(
    experiments: dict[str, list[Setting]], timings: dict[Setting, Timing], own: Setting
) -> Iterator[Row]:
    for name, series in experiments.items():
        reference = timings[own._replace(devices=1) if name in OVER_DEVICES else own]
        for setting in series:
            speed_up = timings[setting].images_per_second / reference.images_per_second
            efficiency = speed_up / setting.devices if name in OVER_DEVICES else math.nan
            yield Row(name, setting, timings[setting], speed_up, efficiency)


@dataclasses.dataclass
class _Bench:
    """What the settings of a study share."""

    config: ConfigDict
    state: TrainState
    flops_per_image: int
    matmul_rates: dict[tuple[int, str], float] = dataclasses.field(default_factory=dict)

    def time_on_all_hosts(self, setting: Setting, trace: Path | None) -> Timing:
        """Takes the first hosts' devices. The other hosts wait, and all get process 0's figures."""
        chosen = sorted(jax.devices(), key=lambda device: device.process_index)[: setting.devices]
        devices, timing = Devices.of(chosen, setting.parallel), Timing()
        if devices.mesh.local_devices:
            with (
                contextlib.suppress(OutOfMemoryError),
                naming_lack_of_memory(),
            ):
                timing = self._time(setting, devices, trace)
        if jax.process_count() == 1:
            return timing
        return Timing(*multihost_utils.broadcast_one_to_all(np.array(timing, "f")).tolist())

    def _time(self, setting: Setting, devices: Devices, trace: Path | None) -> Timing:
        units = setting.devices, setting.precision
        if units not in self.matmul_rates:
            self.matmul_rates[units] = throughput.matmul_flops_per_second(devices, units[1])

        changes = {"batch_size": setting.batch_size, "precision": setting.precision}
        trainer = throughput.endless_trainer(load_config(self.config, changes), devices)
        stepper = throughput.Stepper(trainer, self.state)
        compile_seconds, peak_bytes = stepper.compile()
        rates = throughput.calls_per_second(stepper, devices, throughput.WINDOW_SECONDS)
        if trace:  # after the timing, which the profiler would slow
            with contextlib.ExitStack() as stack:
                if is_main_process():
                    stack.enter_context(jax.profiler.trace(trace))
                throughput.seconds_per_call(stepper, _TRACED_CALLS)

        speed = statistics.median(rates) * stepper.images
        return Timing(
            steps_per_dispatch=trainer.schedule.steps_per_dispatch,
            images_per_second=speed,
            slowest=min(rates) * stepper.images,
            fastest=max(rates) * stepper.images,
            compile_seconds=compile_seconds,
            peak_megabytes=peak_bytes / 1e6,
            gflops=speed * self.flops_per_image / 1e9,
            matmul_gflops=self.matmul_rates[units] / 1e9,
        )
