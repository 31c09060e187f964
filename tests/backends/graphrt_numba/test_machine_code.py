"""The hot loops hold this machine's vector multiply-add, and keep their sums in registers."""

import os
import re

import pytest

from graphrt_numba.layers.kernels import conv, depthwise, depthwise_staged, few_filters
from graphrt_numba.native import cpu
from graphrt_numba.simd import LANES
from graphrt_numba.warm_up import variants
from support.machine_code import inner_loops

VECTOR = r"\b[qv]\d+" if cpu.IS_ARM else rf"%{'zmm' if LANES == 16 else 'ymm'}\d+"
MULTIPLY_ADD = r"\tfmla\tv\d+\.4s" if cpu.IS_ARM else rf"\tvfmadd\d+ps\t.*{VECTOR}"
STORE = r"\tst(?:r|ur|p|1)\t.*\b[qv]\d+" if cpu.IS_ARM else rf"\tvmov[au]ps\t{VECTOR}, \S*\("
DEPTHWISE = (depthwise.narrow, depthwise.wide, depthwise_staged.five_wide, depthwise_staged.seven_wide)
HOT = [pair for pair in variants() if pair[0] in (conv.convolve, few_filters.convolve_few, *DEPTHWISE)]

pytestmark = pytest.mark.skipif(
    "GRAPHRT_LANES" in os.environ or not (cpu.IS_ARM or "+fma" in cpu.FEATURES),
    reason="needs the machine's own width and FMA",
)


@pytest.mark.parametrize(
    ("kernel", "variant"), HOT, ids=[f"{k.function.__name__}{[*map(tuple, v.values())]}" for k, v in HOT]
)
def test_the_inner_loops(kernel, variant):
    loops = inner_loops(kernel, variant)
    sums = variant["tile"].rows * variant["tile"].vectors if variant else few_filters.PIXELS
    products = sums * (variant["taps"].rows if "taps" in variant else 1)
    # Activations have multiply-adds too, but divide or compare.
    hot = [
        loop
        for loop in loops
        if len(re.findall(MULTIPLY_ADD, loop)) >= products and not re.search("div|min|max|fcm", loop)
    ]
    assert hot
    assert [line for loop in hot for line in loop.splitlines() if re.search(STORE, line)] == []
