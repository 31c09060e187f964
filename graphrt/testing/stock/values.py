"""Seeded inputs for samples. Their sizes are best odd, so that no vector width divides them."""

import numpy as np

from graphrt.tensor import Array, Constant

ABOVE_ALL_SCORES = 2
"""A threshold that no candidate passes."""


class Values:
    def __init__(self) -> None:
        self._random = np.random.RandomState(0)

    def normal(self, *shape: int) -> Array:
        return self._random.standard_normal(shape).astype(np.float32)

    def positive(self, *shape: int) -> Array:
        """From 0.05 to 1."""
        return self._random.uniform(0.05, 1, shape).astype(np.float32)

    def pixels(self, *shape: int) -> Array:
        return self._random.randint(0, 256, shape).astype(np.uint8)

    def weights(self, *shape: int) -> Constant:
        """Scaled so that a layer's outputs are about as large as its inputs."""
        return Constant(self.normal(*shape) * np.prod(shape[1:]) ** -0.5)

    def boxes(self, *shape: int) -> Array:
        """`[*shape, 4]` as (x1, y1, x2, y2), within 90 pixels."""
        corners = self.positive(*shape, 2) * 50
        sizes = self.positive(*shape, 2) * 40
        return np.concatenate([corners, corners + sizes], axis=-1)

    def crowded_boxes(self, *shape: int) -> Array:
        """As `boxes`, but most overlap, by any amount."""
        corners = self.positive(*shape, 2) * 9
        sizes = self.positive(*shape, 2) * 9 + 7
        return np.concatenate([corners, corners + sizes], axis=-1)

    def rois(self, rows: int) -> Array:
        """Boxes after their image's number: 0 for the first half, and 1 for the rest."""
        images = np.arange(rows) * 2 // rows
        return np.column_stack([images, self.boxes(rows)]).astype(np.float32)
