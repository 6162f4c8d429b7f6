"""Showing the photos that the network still gets wrong more often than those it has learned."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxleaf.data.batches import Indices, shuffled_batch
from jaxleaf.training.schedule import Schedule

_EVEN_ROUNDS = 3  # until then, a loss tells more of when a photo was seen than of the photo
_EASY, _HARD = 0.3, 0.8  # the quantiles of the error between which a photo's weight rises


class Attention(NamedTuple):
    losses: Float[np.ndarray, "photos"]  # the last that each photo had
    weights: Float[np.ndarray, "photos"]  # by which this round draws them


class Sampler:
    """Chooses each step's photos, from the seed, the step and the losses of earlier rounds."""

    def __init__(
        self, seed: int, batch_size: int, photos: int, focus: float, schedule: Schedule
    ) -> None:
        self._seed, self._batch_size, self._focus = seed, batch_size, focus
        self._round_steps = schedule.round_steps
        self._drawn = -1, np.empty((0, batch_size), int)
        self.attention = Attention(np.zeros(photos, np.float32), np.ones(photos, np.float32))

    def batch(self, step: int) -> Indices:
        """The losses of all earlier rounds must have been noted."""
        number, place = divmod(step, self._round_steps)
        weights = self.attention.weights
        if number < _EVEN_ROUNDS:
            return shuffled_batch(self._seed, step, self._batch_size, len(weights))
        if self._drawn[0] != number:
            rng = np.random.default_rng([self._seed, number, 1])
            drawn = draw(rng, weights, self._round_steps * self._batch_size)
            self._drawn = number, drawn.reshape(-1, self._batch_size)
        return self._drawn[1][place]

    def note(self, steps: range, losses: Float[np.ndarray, "steps batch"]) -> None:
        if self._focus == 1:
            return
        latest, weights = self.attention
        latest[np.stack([self.batch(step) for step in steps])] = losses
        if steps.stop % self._round_steps == 0:
            weights[:] = weigh(latest, self._focus)


def weigh(losses: Float[np.ndarray, "photos"], focus: float) -> Float[np.ndarray, "photos"]:
    """Returns 1 for easy photos and `focus` for hard ones. The cap spares mislabelled ones."""
    errors = -np.expm1(-losses)
    return np.interp(errors, np.quantile(errors, [_EASY, _HARD]), [1, focus])


def draw(rng: np.random.Generator, weights: Float[np.ndarray, "photos"], count: int) -> Indices:
    """Draws in proportion to the weights: each photo as often as it is due, to within one."""
    order = rng.permutation(len(weights))
    ends = np.cumsum(weights[order], dtype=float)
    marks = (np.arange(count) + rng.random()) * ends[-1] / count
    return rng.permutation(order[np.searchsorted(ends[:-1], marks)])
