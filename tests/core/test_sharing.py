"""Pieces of work side by side."""

import itertools
import threading

import numpy as np
import pytest

import graphrt
from graphrt.runtime.sharing import own_share, side_by_side
from graphrt_numba.native import pool

PATIENCE = 30


def test_pieces_run_at_once_and_come_back_in_order():
    together = threading.Barrier(3, timeout=PATIENCE)

    def square(number):
        together.wait()
        return number**2

    assert list(side_by_side(square, range(30), threads=3)) == [number**2 for number in range(30)]


@pytest.mark.parametrize(("count", "threads"), [(1, 4), (5, 1)])
def test_one_piece_or_one_core_needs_no_thread(count, threads):
    places = side_by_side(lambda _: (threading.current_thread(), own_share(threads)), range(count), threads)
    assert set(places) == {(threading.current_thread(), threads)}


def test_only_a_few_items_are_taken_ahead():
    numbers = itertools.count()
    results = side_by_side(abs, numbers, threads=2)
    assert next(results) == 0
    results.close()
    assert next(numbers) == 6


def test_the_last_piece_gets_all_cores():
    together = threading.Barrier(2, timeout=PATIENCE)
    first_is_taken = threading.Event()

    def shares(number):
        at_first = own_share(8)
        together.wait()
        if number == 1:
            first_is_taken.wait(PATIENCE)
        return at_first, own_share(8)

    results = side_by_side(shares, range(2), threads=6)
    assert next(results) == (3, 3)
    first_is_taken.set()
    assert next(results) == (3, 6)


def test_an_error_ends_the_nested_work_of_the_others():
    has_begun = threading.Event()

    def fail_or_go_on(number):
        if number == 0:
            has_begun.wait(PATIENCE)
            raise ValueError("the first")
        return list(side_by_side(lambda _: has_begun.set(), itertools.count(), threads=2))

    with pytest.raises(ValueError, match="the first"):
        list(side_by_side(fail_or_go_on, range(2), threads=2))


def test_a_model_keeps_to_its_share(monkeypatch):
    model = graphrt.compile(graphrt.Graph({"y": graphrt.ops.Exp()(graphrt.Input("x", [100_000]))}), threads=4)
    borrowed = []
    monkeypatch.setattr(pool._pool, "borrow", lambda count: borrowed.append(count) or [])
    together = threading.Barrier(2, timeout=PATIENCE)

    def run(_):
        model.run({"x": np.zeros(100_000, np.float32)})
        together.wait()

    list(side_by_side(run, range(2), threads=4))
    model.run({"x": np.zeros(100_000, np.float32)})
    assert borrowed == [1, 1, 3]
