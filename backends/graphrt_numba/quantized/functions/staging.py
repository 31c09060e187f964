"""Cuts a layer's patches into blocks, and lays out what each block stages. `kernels/product.py` explains segments."""

from typing import cast

import numpy as np

from graphrt.arithmetic import round_up
from graphrt_numba.common.functions.elements import WORD_BYTES
from graphrt_numba.function import Place, table
from graphrt_numba.integer_simd import VECTOR_BYTES, Dot
from graphrt_numba.layers.functions.patches import entries_of
from graphrt_numba.layers.kernels.conv import Patches
from graphrt_numba.quantized.functions.blocks import even_block_size, weights_stay_cached
from graphrt_numba.quantized.functions.filters import Panels
from graphrt_numba.quantized.kernels.product import Staging

_BLOCK_WORDS = 4_500
"""A block's staged inputs and one panel's results stay in the first-level cache."""


def _block_pixels(panels: Panels, pixels: int, threads: int) -> int:
    fewest = 24 if weights_stay_cached(panels) else 120
    fitting = _BLOCK_WORDS // (panels.steps + panels.tile.width)
    return even_block_size(panels, total=pixels, wanted=max(fewest, fitting), threads=threads)


def staging_of(x: Patches, panels: Panels, *, size: int, flip: int, groups: int, threads: int) -> Staging:
    """`x` counts bytes, and lies within `size` of them."""
    block_pixels = _block_pixels(panels, x.pixels, threads)
    origins = entries_of(x.origins)
    taps = entries_of(x.taps)
    first_pixels = np.arange(0, x.pixels, block_pixels)
    starts = origins[first_pixels]
    last_pixels = np.minimum(first_pixels + block_pixels, x.pixels) - 1
    lengths = origins[last_pixels] - starts + (groups - 1) * x.group_stride + x.run

    has_one_segment = lengths.mean() + taps[-1] <= lengths.mean() * len(taps)
    if has_one_segment:
        lengths += taps[-1]
    input_bytes = 2 if panels.dot is Dot.PAIRS else 1
    # A run's last step may read a little beyond it.
    segment_bytes = round_up(int(lengths.max()) * input_bytes + WORD_BYTES, VECTOR_BYTES)
    segments = taps[:1] if has_one_segment else taps
    runs = taps * input_bytes if has_one_segment else np.arange(len(taps)) * segment_bytes
    block_of_each = np.minimum(np.arange(len(origins)) // block_pixels, len(starts) - 1)
    return Staging(
        data=cast(Place, x.data),
        size=size,
        flip=flip,
        pixels=x.pixels,
        block_pixels=block_pixels,
        spans=table(np.stack([starts, lengths], axis=1), np.int64),
        segments=table(segments, np.int64),
        segment_count=len(segments),
        segment_bytes=segment_bytes,
        origins=table((origins - starts[block_of_each]) * input_bytes, np.int64),
        step_offsets=table(np.add.outer(runs, np.arange(0, x.run * input_bytes, WORD_BYTES)), np.int64),
        run_steps=panels.steps // x.tap_count,
        group_stride=x.group_stride * input_bytes,
    )
