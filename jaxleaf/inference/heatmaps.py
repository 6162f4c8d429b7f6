"""A trained model's evidence for its own answers, and how it is laid over a photo."""

import jax
import numpy as np
from jaxtyping import Float
from PIL import Image

from jaxleaf.analysis.heatmaps import evidence
from jaxleaf.inference.classifier import Pixels
from jaxleaf.inference.model import Model

# One size of batch, so the gradient compiles once. It needs more memory than an answer does.
_PIXELS_IN_A_BATCH = 2**15
_MOST_IN_A_BATCH = 4

# From no evidence to the most: red, green, blue and opacity. Lesions are yellow and brown, and
# leaves green, so the evidence is magenta; and it is faint enough for a lesion to show through.
_COLOURS = np.array(
    [(20, 20, 60, 110), (120, 30, 200, 70), (255, 0, 200, 110), (255, 120, 255, 140)]
)

_evidence = jax.jit(evidence, static_argnums=0)


def heatmaps(model: Model, images: Pixels) -> Float[np.ndarray, "photos rows columns"]:
    """For images that `preprocess` has made: from 0, no evidence, to 1, the photo's strongest.

    The class is the model's own answer. An SVM, KNN or forest head has no gradient: it chooses the
    class, and the network's softmax layer, trained on the same embedding, gives the evidence.
    """
    size = min(max(_PIXELS_IN_A_BATCH // model.image_size**2, 1), _MOST_IN_A_BATCH)
    labels = model.readings(images).logits.argmax(axis=1)
    batches = (np.arange(len(images) + -len(images) % size) % len(images)).reshape(-1, size)
    variables = model.variables_on_device
    parts = [_evidence(model.network, variables, images[rows], labels[rows]) for rows in batches]
    return np.concatenate(jax.device_get(parts))[: len(images)]


def overlay(photo: Image.Image, heat: Float[np.ndarray, "rows columns"]) -> Image.Image:
    """Returns an upright photo, at its own size, tinted where the evidence is and dim elsewhere."""
    # `preprocess` squeezes the whole photo into a square, so the map is stretched back over it.
    levels = Image.fromarray((255 * heat).round().astype(np.uint8))
    levels = levels.resize(photo.size, Image.Resampling.BICUBIC)
    stops = np.linspace(0, 255, len(_COLOURS))
    palette = np.stack([np.interp(range(256), stops, channel) for channel in _COLOURS.T], axis=1)
    levels.putpalette(palette.astype(np.uint8).tobytes(), "RGBA")
    tint = levels.convert("RGBA")
    return Image.composite(tint.convert("RGB"), photo.convert("RGB"), tint)
