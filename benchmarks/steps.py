"""Times both papers' training steps beside the same networks in plain Flax and in PyTorch.

    pip install '.[bench]'
    python -m benchmarks.steps [hores hores:paper dacnn dacnn:paper] [--rounds=5] [--seconds=1]

Plain Flax has XLA's own convolutions and pools under one `jax.jit`. PyTorch gets channels-last,
torch.compile and fused Adam. Our step includes the config's augmentation; theirs have none to do.
Each rival is a process of its own; they take turns, and each figure is a median.
"""

import argparse
import functools
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from ml_collections import ConfigDict

from benchmarks.flags import parser_for
from jaxleaf.core.config import load_config, network_options
from jaxleaf.models.compilation import forms_for
from jaxleaf.models.network import Network, Variables
from jaxleaf.models.registry import build_network
from jaxleaf.training.devices import Devices
from jaxleaf.training.optimisers import make_optimiser
from jaxleaf.training.throughput import CLASSES, Stepper, endless_trainer, seconds_per_call

CONFIGS = ("hores", "hores:paper", "dacnn", "dacnn:paper")
RIVALS = ("jaxleaf:auto", "flax:float32", "torch:float32", "torch:bfloat16")
TOMATO_PHOTOS = 7_336  # on the training side of HOResNet's six classes of PlantVillage

Timer = Callable[[int], float]  # from a number of calls to the images a second


def jaxleaf_timer(config: ConfigDict) -> Timer:
    devices = Devices.for_batch(config.batch_size)
    trainer = endless_trainer(config, devices if devices.on_cpu else Devices.of([devices.first]))
    step = Stepper(trainer, jax.device_get(trainer.initial_state()))
    return lambda calls: step.images / seconds_per_call(step, calls)


def flax_timer(config: ConfigDict) -> Timer:
    network, variables = _fresh(config)
    optimiser = make_optimiser(config, 2**20)
    shape = (config.batch_size, config.image_size, config.image_size, 3)
    pixels = jax.random.bits(jax.random.key(0), shape, np.uint8)
    labels = np.arange(config.batch_size) % CLASSES

    def loss_of(params: Any, variables: Variables, pixels: jax.Array, key: jax.Array) -> Any:
        images = (pixels / 127.5 - 1).astype(config.precision)
        with forms_for("plain"):
            outputs, changed = network.apply(
                {**variables, "params": params}, images, True, rngs=key, mutable="batch_stats"
            )
        loss = optax.softmax_cross_entropy_with_integer_labels(outputs.logits, labels).mean()
        return loss, changed

    @functools.partial(jax.jit, donate_argnums=0)
    def step(state: Any, pixels: jax.Array) -> Any:
        (variables, moments, key), params = state, state[0]["params"]
        key, dropout = jax.random.split(key)
        gradient_of = jax.value_and_grad(loss_of, has_aux=True)
        (loss, changed), gradients = gradient_of(params, variables, pixels, dropout)
        updates, moments = optimiser.update(gradients, moments, params)
        return ({**changed, "params": optax.apply_updates(params, updates)}, moments, key), loss

    variables = {"batch_stats": {}, **variables}
    state = jax.device_put((variables, optimiser.init(variables["params"]), jax.random.key(0)))

    def call() -> jax.Array:
        nonlocal state
        state, loss = step(state, pixels)
        return loss

    return lambda calls: config.batch_size / seconds_per_call(call, calls)


def torch_timer(config: ConfigDict) -> Timer:
    import torch

    from benchmarks.twins import twin_error, twin_of, twin_step

    device = "cuda" if torch.cuda.is_available() else "cpu"
    if (device == "cpu") != (jax.default_backend() == "cpu"):
        sys.exit("JAX and PyTorch would run on different devices. Install both for the same one.")
    network, variables = _fresh(config)
    if not (error := twin_error(config, network, variables)) < 1e-4:
        sys.exit(f"The twin is another network: its logits differ by {error:.1e}.")
    step = twin_step(twin_of(config, variables), config, config.precision, device)

    def timer(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            step()
        torch.get_device_module(device).synchronize()
        return calls * config.batch_size / (time.perf_counter() - start)

    return timer


def _fresh(config: ConfigDict) -> tuple[Network, Variables]:
    network = build_network(config.network, network_options(config), CLASSES)
    images = np.zeros((1, config.image_size, config.image_size, 3), np.float32)
    init = jax.jit(network.init, compiler_options={"xla_backend_optimization_level": 0})
    return network, jax.device_get(init(jax.random.key(0), images))


def serve_turns(name: str, rival: str, seconds: float) -> None:
    """Prints a line when it is warm, then a speed for each line that it reads."""
    library, precision = rival.split(":")
    config = load_config(name, {"precision": precision})
    timer = {"jaxleaf": jaxleaf_timer, "flax": flax_timer, "torch": torch_timer}[library](config)
    timer(1)  # compiles
    speed = timer(1)
    if config.batch_size / speed < seconds:  # CUDA graphs are recorded only on a later call
        speed = timer(3)
    calls = math.ceil(seconds * speed / config.batch_size)
    print("warm", flush=True)
    for _ in sys.stdin:
        print(timer(calls), flush=True)


def race(name: str, arguments: argparse.Namespace) -> dict[str, float]:
    """Returns the images a second of each rival."""
    workers: dict[str, Any] = {}
    for rival in arguments.rivals:
        python = arguments.peer_python if rival.startswith("torch") else sys.executable
        flags = [name, f"--worker={rival}", f"--seconds={arguments.seconds}"]
        workers[rival] = subprocess.Popen(
            [python, "-m", "benchmarks.steps", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
    if not all(worker.stdout.readline() for worker in workers.values()):
        sys.exit("A rival has failed.")
    speeds: dict[str, list[float]] = {rival: [] for rival in workers}
    for _ in range(arguments.rounds):
        for rival, worker in workers.items():
            print(file=worker.stdin, flush=True)
            speeds[rival].append(float(worker.stdout.readline()))
    for worker in workers.values():
        worker.communicate()
    return {rival: statistics.median(values) for rival, values in speeds.items()}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("configs", nargs="*", default=CONFIGS)
    parser.add_argument("--rivals", nargs="+", default=RIVALS, help="each LIBRARY:PRECISION")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="of each rival's turn")
    parser.add_argument("--peer_python", default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the rivals share a GPU
    if arguments.worker:
        serve_turns(arguments.configs[0], arguments.worker, arguments.seconds)
        return

    print(f"Images a second, with jax {jax.__version__}, and the first rival's over each other's")
    for name in arguments.configs:
        config, speeds = load_config(name), race(name, arguments)
        first = speeds[arguments.rivals[0]]
        print(f"\n{name}: {config.image_size} px, batch {config.batch_size}")
        for rival, speed in speeds.items():
            print(f"  {rival:<17} {speed:8,.0f}  {first / speed:5.2f}", flush=True)
        if name == "hores:paper":
            seconds = config.epochs * TOMATO_PHOTOS / first
            print(f"  the steps of its {config.epochs} epochs would take {seconds:,.0f} s")


if __name__ == "__main__":
    main()
