import jax
import numpy as np
import pytest

from jaxleaf.core.errors import UserError
from jaxleaf.models import pretrained
from jaxleaf.models.hub import read_tensors
from jaxleaf.models.inception import InceptionV3
from jaxleaf.models.lenet import LeNet5

# Every 125th logit of timm 1.0.32's inception_v3.tv_in1k in PyTorch 2.13, for the image below.
TIMM_LOGITS = [-1.0720, -0.1242, -0.9930, -0.2446, -1.3360, 0.6928, -0.3409, -0.1224]


def test_inception_v3_gives_timms_logits():
    try:
        tensors = read_tensors(pretrained.INCEPTION_V3)
    except UserError as error:
        pytest.skip(str(error))
    image = np.random.RandomState(0).uniform(-1, 1, (1, 299, 299, 3)).astype(np.float32)
    variables = pretrained.inception_v3_variables(tensors)
    logits = np.asarray(jax.jit(InceptionV3(num_classes=1000).apply)(variables, image).logits)
    np.testing.assert_allclose(logits[0, ::125], TIMM_LOGITS, atol=2e-4)


def test_every_weight_has_one_place():
    layers = {"conv1": (6, 3, 5, 5), "conv2": (16, 6, 5, 5), "conv3": (120, 16, 5, 5)}
    layers |= {"dense1": (120, 120), "dense2": (84, 120), "classifier": (2, 84)}
    rng = np.random.default_rng(0)
    tensors = {f"{name}.weight": rng.random(shape, np.float32) for name, shape in layers.items()}
    tensors |= {f"{name}.bias": np.zeros(shape[0]) for name, shape in layers.items()}

    def convert(tensors):
        return pretrained.convert_weights(tensors, LeNet5(num_classes=2), lambda layer: layer)

    kernel = convert(tensors)["params"]["conv2"]["kernel"]
    assert kernel[1, 2, 3, 4] == tensors["conv2.weight"][4, 3, 1, 2]
    with pytest.raises(UserError, match="no place for extra"):
        convert(tensors | {"extra": np.zeros(1)})
    with pytest.raises(UserError, match=r"conv1\.bias in the shape \(6,\), not \(7,\)"):
        convert(tensors | {"conv1.bias": np.zeros(7)})
    del tensors["dense2.bias"]
    with pytest.raises(UserError, match=r"dense2\.bias is missing"):
        convert(tensors)
