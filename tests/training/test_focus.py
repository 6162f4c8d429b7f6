import numpy as np

from jaxleaf.training.focus import Sampler, draw, weigh
from jaxleaf.training.schedule import Schedule


def test_each_photo_is_drawn_as_often_as_it_is_due_to_within_one():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        weights, count = rng.uniform(1, 7, rng.integers(1, 50)), int(rng.integers(1, 200))
        drawn = np.bincount(draw(rng, weights, count), minlength=len(weights))
        assert (np.abs(drawn - count * weights / weights.sum()) < 1 + 1e-9).all()


def test_weights_rise_with_the_loss_but_a_mislabelled_photo_gets_no_more_than_the_cap():
    weights = weigh(np.r_[np.linspace(0, 1, 99), 50], 7)
    assert (weights[0], weights[-2], weights[-1]) == (1, 7, 7) and (np.diff(weights) >= 0).all()
    assert len(set(weigh(np.zeros(9), 7))) == 1


def test_hard_photos_come_more_often_after_an_even_start():
    sampler, shown = Sampler(0, 10, 100, 5.0, Schedule(90, 90, 1, round_steps=10)), []
    for step in range(90):
        shown.append(sampler.batch(step))
        sampler.note(range(step, step + 1), 2.0 * (shown[-1][None] < 25))
    early, late = (np.bincount(np.concatenate(part)) for part in (shown[:30], shown[30:]))
    assert (early == 3).all()
    assert 4.5 < late[:25].mean() / late[25:].mean() < 5.5
