"""What a kernel needs in order to rank."""

import math

from graphrt import GraphError
from graphrt_numba.common.kernels import ranking
from graphrt_numba.common.kernels.scratch import Scratch
from graphrt_numba.function import NativeFunction, Place, table
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES


def check_candidates(candidates: int) -> None:
    """A key has room for only so many indices."""
    if candidates > ranking.MOST_CANDIDATES:
        raise GraphError(f"an image has {candidates:,} candidates; the limit is {ranking.MOST_CANDIDATES:,}")


def ranking_scratch(f: NativeFunction, work: Work, candidates: int) -> Scratch:
    check_candidates(candidates)
    ints, floats = ranking.ranking_room(candidates)
    return f.per_thread(work, ints, floats)


def level_floors(floor: float = math.nan) -> Place:
    """The `floors` of a `Scores` whose period is LANES. By default they admit every number."""
    return table([floor] * (LANES + ranking.SCORES_PER_WORD))
