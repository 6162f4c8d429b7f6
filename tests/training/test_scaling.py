import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from jaxleaf.models.dacnn import DACNN
from jaxleaf.models.horesnet import HOResNet
from jaxleaf.models.network import Network
from jaxleaf.training.flops import training_flops
from jaxleaf.training.memory import OutOfMemoryError, naming_lack_of_memory
from jaxleaf.training.scaling import Setting, Timing, compare, plan_experiments


def test_flops_are_those_of_the_layers_as_defined():
    network = DACNN(num_classes=6, widths=(8,), depth=1, dense=(4,))
    first, deep, dense = 16 * 16 * 9 * 3 * 8, 8 * 8 * 9 * 8 * 8, 8 * 4 + 4 * 6
    # Each layer has two gradients, but nothing needs the first one's for the image.
    assert training_flops(network, 16) == 2 * (2 * first + 3 * deep + 3 * dense)


def test_the_zeros_in_the_gradient_of_a_stride_are_not_counted():
    first = 256 * 256 * 9 * 3 * 8
    forward = (training_flops(HOResNet(num_classes=6), 256) / 2 + first) / 3
    assert forward == pytest.approx(277e6, abs=0.5e6)


def test_each_pass_of_a_scan_is_counted():
    class Looped(Network):
        @nn.compact
        def trunk(self, images, train):
            mix = self.param("mix", nn.initializers.ones, (3, 3))
            return jax.lax.scan(lambda x, _: (x @ mix, None), images, length=5)[0]

        def head(self, features, train):
            return (features.mean((1, 2)),) * 2

    assert training_flops(Looped(num_classes=3), 4) == 2 * 5 * 3 * (4 * 4 * 3 * 3)


def test_each_experiment_changes_one_thing():
    own = Setting(8, 120, "bfloat16", "jit")
    plan = plan_experiments(own, devices_per_host=8, hosts=1, on_cpu=False)
    assert plan["strong"] == [own._replace(devices=n) for n in (1, 2, 4, 8)]
    assert [(s.devices, s.batch_size) for s in plan["weak"]] == [(n, 120 * n) for n in (1, 2, 4, 8)]
    assert plan["batch"] == [own._replace(batch_size=n) for n in (32, 64, 120, 240, 480, 960, 1920)]
    assert plan["precision"] == [own._replace(precision="float32"), own]
    assert plan["parallel"] == [own, own._replace(parallel="pmap")]


def test_a_pod_grows_by_whole_hosts_and_has_no_pmap():
    plan = plan_experiments(Setting(18, 36, "bfloat16", "jit"), 6, hosts=3, on_cpu=False)
    assert [setting.devices for setting in plan["weak"]] == [1, 2, 4, 6, 12, 18]
    assert all(s.batch_size % s.devices == 0 for series in plan.values() for s in series)
    assert not plan["parallel"]


def test_speed_ups_and_efficiencies():
    own = Setting(2, 8, "float32", "jit")
    one, wide, huge = (
        own._replace(devices=1),
        own._replace(batch_size=16),
        own._replace(batch_size=99),
    )
    speeds = {one: 100, own: 160, wide: 180, huge: math.nan}
    timings = {setting: Timing(images_per_second=speed) for setting, speed in speeds.items()}
    rows = compare({"strong": [one, own], "weak": [wide], "batch": [wide, huge]}, timings, own)
    np.testing.assert_allclose(
        [(row.speed_up, row.efficiency) for row in rows],
        [(1, 1), (1.6, 0.8), (1.8, 0.9), (1.125, math.nan), (math.nan, math.nan)],
    )


def test_only_a_full_device_counts_as_out_of_memory():
    with pytest.raises(OutOfMemoryError), naming_lack_of_memory():
        jnp.zeros((2**24, 2**24), jnp.uint8).block_until_ready()  # beyond any address space
    with pytest.raises(ValueError, match="shapes"), naming_lack_of_memory():
        raise ValueError("other shapes")
