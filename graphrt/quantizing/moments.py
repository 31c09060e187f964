"""What calibration remembers of a layer's input. Its size does not depend on the number of pictures."""

from collections.abc import Iterator

import numpy as np

from graphrt import ops
from graphrt.quantizing.layers import Layer
from graphrt.tensor import Array

_PATCHES_A_RUN = 256
_BLOCK_TERMS = 256
"""Products are kept only among so many neighbouring terms, or they would take far more memory than the weights."""


class Moments:
    """Each channel's range, and the means and products of the terms of some patches."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        channels = layer.groups * layer.terms // layer.taps
        self.low = np.zeros(channels)
        self.high = np.zeros(channels)
        self.is_finite = True
        self.positions = 0
        """Of all runs together."""
        self._random = np.random.default_rng(0)
        self._count = 0
        self._sums = np.zeros((layer.groups, layer.terms))
        width = layer.taps * max(1, _BLOCK_TERMS // layer.taps)
        self._blocks = [slice(start, min(start + width, layer.terms)) for start in range(0, layer.terms, width)]
        self._products = [np.zeros((layer.groups, *[block.stop - block.start] * 2)) for block in self._blocks]

    def add(self, x: Array) -> None:
        """`x` is the layer's input, with the channels last."""
        if not x.size:
            return
        pixels = x.reshape(-1, x.shape[-1])
        low = pixels.min(axis=0)
        high = pixels.max(axis=0)
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            self.is_finite = False
            return
        self.low = np.minimum(self.low, low)
        self.high = np.maximum(self.high, high)

        layer = self._layer
        if isinstance(layer.op, ops.Conv):
            sample = self._some_patches(layer.op, x)
        else:
            sample = pixels[self._choose(len(pixels))]
        patches = (
            sample.reshape(len(sample), layer.groups, layer.terms).transpose(1, 0, 2).astype(np.float64, order="C")
        )
        self._count += len(sample)
        self._sums += patches.sum(axis=1)
        for block, products in zip(self._blocks, self._products):
            products += patches[..., block].mT @ patches[..., block]

    def _choose(self, positions: int) -> Array:
        self.positions += positions
        return self._random.choice(positions, min(positions, _PATCHES_A_RUN), replace=False)

    def _some_patches(self, op: ops.Conv, x: Array) -> Array:
        """[patches, channels, window rows, window columns]"""
        down, across = op.sliding(x.shape[1:3], self._layer.weights.shape[2:])
        outputs = (len(x), down.out, across.out)
        images, rows, columns = np.unravel_index(self._choose(int(np.prod(outputs))), outputs)
        rows = (rows * down.stride - down.pad_before)[:, None] + np.arange(down.kernel) * down.dilation
        columns = (columns * across.stride - across.pad_before)[:, None] + np.arange(across.kernel) * across.dilation
        rows = rows[:, :, None]
        columns = columns[:, None, :]
        is_inside = (rows >= 0) & (rows < down.size) & (columns >= 0) & (columns < across.size)
        patches = x[images[:, None, None], rows.clip(0, down.size - 1), columns.clip(0, across.size - 1)]
        by_channel: Array = np.moveaxis(patches * is_inside[..., None], -1, 1)
        return by_channel

    @property
    def means(self) -> Array:
        """[groups, terms]"""
        return self._sums / max(self._count, 1)

    def covariances(self) -> Iterator[tuple[slice, Array]]:
        """For each block of terms, [groups, terms, terms]. Without a bias to take the means, those count too."""
        for block, products in zip(self._blocks, self._products):
            means = self.means[:, block] * (self._layer.bias is not None)
            # A trace of the means stays, so that a constant input leaves no negative variance by rounding.
            yield block, products / max(self._count, 1) - (1 - 1e-9) * means[:, :, None] * means[:, None, :]
