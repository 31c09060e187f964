"""Rounds a layer's weights to whole multiples of a step for each filter, so that its outputs change least.

Inputs go up and down together, so the error of one weight can be made up for by those that are not yet rounded. This
is the method of GPTQ (Frantar and others, 2022). What is left on average goes into the bias.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from graphrt.tensor import FLOAT, Array

_HIGHEST_STORED = 127
_HIGHEST_FAST = 63
_LARGEST_SET_SUM = 128
"""AVX2's fastest sequence adds four products of bytes in 16 bits, and 255 times this fits."""
_SET_OF_CHANNEL = np.array([0, 0, 1, 1, 0, 0, 1, 1])
"""Which of each eight channels' products are added so."""
_OWN_NOISE = 0.02
_COMMON_NOISE = 0.002


class Rounded(NamedTuple):
    multiples: Array
    """int8 [groups, filters, terms]"""
    steps: Array
    """float32 [groups, filters, 1]"""

    @property
    def values(self) -> Array:
        values: Array = self.multiples * self.steps.astype(np.float64)
        return values


def shortened(scales: Array) -> Array:
    """Positive numbers as float32, each rounded up to a float16 if that is near, as a file stores those in half."""
    with np.errstate(over="ignore"):
        short = (scales * (1 + 2**-11) + 2**-25).astype(np.float16).astype(np.float64)
    return np.where(short <= 1.25 * scales, short, scales.clip(1e-30, 1e30)).astype(FLOAT)


def stored_steps(rows: Array) -> Array:
    steps: Array = np.abs(rows).max(axis=-1, keepdims=True) / _HIGHEST_STORED
    return steps


def fast_steps(rows: Array, taps: int) -> Array:
    """The finest that the fastest integer kernels allow."""
    filters = rows.shape[1]
    by_channel = rows.reshape(filters, -1, taps)
    padded = np.pad(by_channel, [(0, 0), (0, -by_channel.shape[1] % 8), (0, 0)])
    sets = padded.reshape(filters, -1, 2, 2, 2, taps)  # Channel 4a + 2b + c of eight is in the set b.
    sums = np.maximum(sets.clip(0).sum(axis=(2, 4)), -sets.clip(None, 0).sum(axis=(2, 4)))
    steps = np.maximum(np.abs(padded).max(axis=(1, 2)) / _HIGHEST_FAST, sums.max(axis=(1, 2, 3)) / _LARGEST_SET_SUM)
    return np.reshape(steps, (1, filters, 1))


class _FastRange:
    """The whole numbers that a term's weights may still be, given those that are rounded already."""

    def __init__(self, rows: Array, taps: int) -> None:
        channel, tap = np.divmod(np.arange(rows.shape[-1]), taps)
        self._sets = (channel // 8 * 2 + _SET_OF_CHANNEL[channel % 8]) * taps + tap
        self._above = np.full((self._sets.max() + 1, *rows.shape[:2]), _LARGEST_SET_SUM, np.int16)
        self._below = -self._above

    def limit(self, term: int, multiples: Array) -> Array:
        above = self._above[self._sets[term]]
        below = self._below[self._sets[term]]
        limited: Array = multiples.clip(np.maximum(below, -_HIGHEST_FAST - 1), np.minimum(above, _HIGHEST_FAST))
        above -= np.maximum(limited, 0).astype(np.int16)
        below -= np.minimum(limited, 0).astype(np.int16)
        return limited


def round_stored(rows: Array, covariances: Iterable[tuple[slice, Array]]) -> Rounded:
    """For a layer that computes in float32."""
    return _round(rows, stored_steps(rows), covariances, None)


def round_fast(rows: Array, taps: int, covariances: Iterable[tuple[slice, Array]]) -> Rounded:
    """For a dense layer that computes in 8 bits."""
    return _round(rows, fast_steps(rows, taps), covariances, _FastRange(rows, taps))


def _round(rows: Array, finest: Array, covariances: Iterable[tuple[slice, Array]], fast: _FastRange | None) -> Rounded:
    steps = shortened(np.where(finest > 0, finest, 1))
    wanted = np.moveaxis(rows / steps, -1, 1)  # [groups, terms, filters]
    multiples = np.empty(wanted.shape, np.int8)
    for block, covariance in covariances:
        # The liveliest terms come first, while many are left to make up for them.
        order = np.argsort(-covariance.diagonal(axis1=1, axis2=2).sum(axis=0), kind="stable")
        shares = _shares(covariance[:, order][:, :, order])
        errors = np.zeros((len(wanted), len(order), wanted.shape[-1]))
        for turn, term in enumerate(block.start + order):
            whole = np.rint(wanted[:, term] + (shares[:, turn, None, :turn] @ errors[:, :turn])[:, 0])
            whole = fast.limit(term, whole) if fast else whole.clip(-_HIGHEST_STORED, _HIGHEST_STORED)
            multiples[:, term] = whole
            errors[:, turn] = wanted[:, term] - whole
    return Rounded(np.moveaxis(multiples, 1, -1), steps)


def _shares(covariance: Array) -> Array:
    """[groups, terms, earlier terms]: how much of each earlier term's error a term takes on."""
    variances = covariance.diagonal(axis1=1, axis2=2).clip(0)
    typical = variances.mean(axis=1, keepdims=True)
    # Few pictures show chance agreements, so each term is taken to have some noise of its own.
    noise = np.where(typical > 0, _OWN_NOISE * variances + _COMMON_NOISE * typical, 1)
    damped = covariance + noise[:, None, :] * np.eye(covariance.shape[-1])
    upper = np.linalg.cholesky(damped[:, ::-1, ::-1])[:, ::-1, ::-1]
    return np.ascontiguousarray((upper / upper.diagonal(axis1=1, axis2=2)[:, None, :]).mT)
