"""Runs of every length in NEON's steps, which go in fours, and how the estimates for Arm find their loops."""

import numpy as np
import pytest

import graphrt
from arm_estimates import hot_loops, reaches_a_step
from graphrt import Constant, ops
from graphrt_numba.layers.kernels.conv import TILE_COSTS, convolve
from graphrt_numba.quantized.kernels.product import apply_input_grid, convolve_levels


def _product(x, weights, is_quantized, zero_point=0):
    """Of small whole numbers, which float32 adds up exactly."""
    left = graphrt.Input("x", x.shape)
    right = Constant(weights, "float32")
    if is_quantized:
        zero = Constant(0, "int8")
        left = ops.DequantizeLinear()(ops.QuantizeLinear()(left, 1.0, zero), 1.0, zero)
        right = ops.DequantizeLinear()(Constant(weights + zero_point, "int8"), 1.0, Constant(zero_point, "int8"))
    model = graphrt.compile(graphrt.Graph({"y": ops.MatMul()(left, right)}), backend="numba", debug_memory=True)
    kernels = [step.function.kernel for step in model.plan({"x": x.shape}).steps]
    assert ("convolve_levels" if is_quantized else "convolve") in kernels
    return model.run({"x": x.astype(np.float32)})["y"]


@pytest.mark.parametrize("tile", TILE_COSTS, ids=str)
@pytest.mark.parametrize("kind", ["floats", "bytes", "shorts"])
def test_runs_with_and_without_steps_left_over(tile, kind):
    rng = np.random.default_rng(0)
    for run in (2, 4, 7, 9, 16, 21, 46):
        x = rng.integers(-100, 100, (13, run))
        weights = rng.integers(-27, 28, (run, tile.width))
        if kind == "shorts":
            weights[0, 0] = 200  # It fits no int8.
        found = _product(x, weights, is_quantized=kind != "floats", zero_point=-100 if kind == "shorts" else 0)
        np.testing.assert_array_equal(found, x @ weights)


def test_a_kernel_is_estimated_if_it_reaches_a_step_through_any_helper():
    assert reaches_a_step(convolve.function)
    assert reaches_a_step(convolve_levels.function)
    assert not reaches_a_step(apply_input_grid.function)


def test_a_loop_that_spills_is_estimated_but_not_one_that_stores_results():
    summing = "\tfmla\tv0.4s, v1.4s, v2.s[0]\n"
    spilling = 2 * summing + "\tstr\tq0, [sp, #16]\n"
    storing = summing + "\tstr\tq0, [x1, #16]\n"
    assert hot_loops([summing, spilling, storing, "\tadd\tx0, x0, #1\n"]) == {2: [spilling], 1: [summing]}
