"""DINOv2 (Oquab et al. 2024): a vision transformer that learned from photos without labels.

Products take their operands in the type of the images. Sums and the tokens stay float32.
"""

import functools

import jax.numpy as jnp
from flax import linen as nn
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxleaf.models.backbone import Backbone, Maps, normalise, standardise
from jaxleaf.models.kernels import patches
from jaxleaf.models.network import FeatureMap, Images

Tokens = Float[Array, "batch _tokens _width"]  # the class token, then the patches row by row

_product = functools.partial(jnp.einsum, preferred_element_type=jnp.float32)
_LayerNorm = functools.partial(nn.LayerNorm, epsilon=1e-6, use_fast_variance=False)


class DINOv2(Backbone, kw_only=True):
    """A cell of the map is a patch's last token, beside its token from halfway up.

    The last tokens say what a patch shows; the earlier ones keep more of its texture and colour.
    The weights set these attributes.

    Attributes:
        width: the channels of a token.
        depth: the blocks.
        heads: of each block's attention.
        patch: the side of the squares into which the photo is cut.
    """

    weights: str = "facebook/dinov2-small"
    width: int = 384
    depth: int = 12
    heads: int = 6
    patch: int = 14

    smallest_image = 28
    gains_by_bfloat16 = True

    @property
    def blocks(self) -> int:
        return self.depth

    @nn.compact
    def frozen_layers(self, images: Images) -> Maps:
        tokens = Embeddings(self.width, self.patch, name="embeddings")(standardise(images))
        return self._run_blocks(tokens.astype(images.dtype), range(self.depth - self.tuned))

    @nn.compact
    def tuned_blocks(self, maps: Maps) -> FeatureMap:
        cells = self._run_blocks(maps, range(self.depth - self.tuned, self.depth))[:, 1:]
        side = round(cells.shape[1] ** 0.5)
        return cells.reshape(len(cells), side, side, -1)

    @nn.nowrap
    def _run_blocks(self, maps: Tokens, numbers: range) -> Tokens:
        """Takes and returns the tokens so far and, once they are made, those from halfway."""
        if not numbers:
            return maps
        tokens, *halfway = jnp.split(maps.astype(jnp.float32), maps.shape[2] // self.width, axis=2)
        for number in numbers:
            tokens = Block(self.heads, maps.dtype, name=f"block{number}")(tokens)
            if number + 1 == self.depth // 2:
                halfway = [normalise(tokens)]
        if numbers.stop == self.depth:
            tokens = normalise(_LayerNorm(name="layernorm")(tokens))
        return jnp.concatenate([tokens, *halfway], axis=2).astype(maps.dtype)

    @nn.nowrap
    def check(self, image_size: int) -> None:
        super().check(image_size)
        self.require(
            image_size % self.patch == 0,
            f"an image_size that is a multiple of {self.patch}, not {image_size}",
        )


class Embeddings(nn.Module):
    """Each patch times a kernel, after the class token, plus its position's embedding."""

    width: int
    patch: int

    @nn.compact
    def __call__(self, images: Images) -> Tokens:
        small, shape = nn.initializers.normal(0.02), (self.patch, self.patch, 3, self.width)
        kernel = self.param("kernel", small, shape).reshape(-1, self.width)
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        x = patches(images, self.patch).reshape(len(images), -1, len(kernel))
        x = _product("btp,pw->btw", x, kernel.astype(x.dtype)) + bias[None, None]
        first = self.param("cls_token", small, (1, 1, self.width))
        x = jnp.concatenate([jnp.broadcast_to(first, (len(x), 1, self.width)), x], axis=1)
        return x + self.param("position_embeddings", small, (1, *x.shape[1:]))


class Block(nn.Module):
    """`x += gain1 · attention(norm1(x))`, then `x += gain2 · mlp(norm2(x))`."""

    heads: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, tokens: Tokens) -> Tokens:
        batch, count, width = tokens.shape
        gain1, gain2 = (self.param(f"gain{i}", nn.initializers.ones, (width,)) for i in (1, 2))
        x = tokens.reshape(-1, width)

        y = _LayerNorm(name="norm1")(x)
        query, key, value = (
            self._linear(y, width, name).reshape(batch, count, self.heads, -1).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        y = self._attend(query, key, value).swapaxes(1, 2).reshape(-1, width)
        x += gain1[None] * self._linear(y, width, "mix")

        y = self._linear(_LayerNorm(name="norm2")(x), 4 * width, "fc1")
        y = 0.5 * y * (1 + lax.erf(y * 0.5**0.5))  # GELU
        x += gain2[None] * self._linear(y, width, "fc2")
        return x.reshape(tokens.shape)

    @nn.nowrap
    def _linear(self, x: Array, features: int, name: str) -> Array:
        def product(x: Array, kernel: Array, *_: object, **__: object) -> Array:
            return _product("ti,io->to", x, kernel)

        return nn.Dense(features, dtype=self.dtype, dot_general=product, name=name)(x)

    @nn.nowrap
    def _attend(self, query: Array, key: Array, value: Array) -> Array:
        """`softmax(query · key / √d) · value`. Dividing last spares a pass over all pairs."""
        query = query * query.shape[-1] ** -0.5
        scores = _product("bhqd,bhkd->bhqk", query.astype(self.dtype), key.astype(self.dtype))
        odds = jnp.exp(scores - lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
        sums = _product("bhqk,bhkd->bhqd", odds.astype(self.dtype), value.astype(self.dtype))
        return sums / odds.sum(axis=-1, keepdims=True)
