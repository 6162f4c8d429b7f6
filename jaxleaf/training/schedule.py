"""How long a run is, and where it is validated."""

import math
from dataclasses import dataclass

from ml_collections import ConfigDict

_MOST_EPOCHS = 400  # that `auto_steps` may ask for; a few dozen photos gain nothing by more
_MOST_VALIDATIONS = 50
_FEWEST_STEPS_IN_A_ROUND = 32
_MOST_STEPS_PER_DISPATCH = 32
_MOST_BYTES_PER_DISPATCH = 2**29


@dataclass(frozen=True)
class Schedule:
    """`round_steps` are drawn together: half an epoch if the config has a focus, or else all."""

    steps: int
    evaluate_every: int
    steps_per_dispatch: int
    round_steps: int

    def dispatches(self, start: int) -> list[range]:
        """Returns the steps of each call to the devices. None spans a validation, or two rounds."""
        calls = []
        while start < self.steps:
            breaks = [(start // n + 1) * n for n in (self.evaluate_every, self.round_steps)]
            stop = min(start + self.steps_per_dispatch, *breaks, self.steps)
            calls.append(range(start, stop))
            start = stop
        return calls

    def validates_after(self, steps_done: int) -> bool:
        return steps_done % self.evaluate_every == 0 or steps_done == self.steps


def plan_schedule(config: ConfigDict, photos: int, on_cpu: bool) -> Schedule:
    """Resolves the fields that a config leaves at 0, for this many training photos."""
    per_epoch = math.ceil(photos / config.batch_size)
    epochs = round(config.auto_epochs * (10_000 / photos) ** (1 / 3)) or 1
    fewest = min(config.auto_steps, _MOST_EPOCHS * per_epoch)
    steps = config.steps or config.epochs * per_epoch or max(epochs * per_epoch, fewest)
    interval = config.evaluate_every or max(per_epoch, math.ceil(steps / _MOST_VALIDATIONS))
    # XLA runs convolutions inside a loop very slowly on a CPU, where a call costs little anyway.
    fitting = _MOST_BYTES_PER_DISPATCH // (config.batch_size * config.image_size**2 * 3)
    most = 1 if on_cpu else min(max(fitting, 1), _MOST_STEPS_PER_DISPATCH)
    span = min(interval, steps)
    even = math.ceil(span / math.ceil(span / most))  # a short last call would be padded
    half_epoch = max(math.ceil(per_epoch / 2), _FEWEST_STEPS_IN_A_ROUND)
    round_steps = steps if config.focus == 1 else half_epoch
    return Schedule(steps, interval, config.steps_per_dispatch or even, round_steps)
