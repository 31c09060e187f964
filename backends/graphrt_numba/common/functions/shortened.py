"""A call whose number of work items depends on the data."""

from collections.abc import Mapping

import numpy as np

from graphrt.backend import Buffer
from graphrt.tensor import Array
from graphrt_numba.common.kernels.shortened import run_shortened
from graphrt_numba.native.kernel import Call
from graphrt_numba.simd import Ints


class Shortened(Call):
    """Of each `out_of` work items that `whole` has, it does `needed[0]`. They are the first ones."""

    def __init__(self, whole: Call, needed: Ints, out_of: int = 1) -> None:
        super().__init__(run_shortened.variant({}), whole.work)
        self.name = whole.name
        self.variants += whole.variants
        self._whole = whole
        self._own = run_shortened(whole.work, kernel=0, arguments=0, needed=needed, out_of=out_of)

    def block(self, buffers: Mapping[str, Buffer]) -> Array:
        """Its own arguments, and behind them those of the whole call."""
        own = self._own.block(buffers)
        block = np.concatenate([own, self._whole.block(buffers)])
        block[:2] = self._whole.address, block.ctypes.data + own.nbytes  # `kernel` and `arguments`.
        return block
