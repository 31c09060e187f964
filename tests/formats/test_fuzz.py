"""Damaged files and wrong nodes give only graphrt's errors, and no kernel leaves its memory."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzing import seeds, targets
from graphrt.formats.onnx import operators, schema
from graphrt.formats.tflite import operators as tflite_operators
from graphrt.formats.tflite.document import read_document
from graphrt.op import OPS
from graphrt.testing.stock import stock_samples

randoms = st.integers(0, 2**32).map(Random)


@pytest.mark.parametrize("kind", seeds.KINDS)
def test_the_seed_is_good(kind):
    assert len(targets.use_files(kind, seeds.seeds(kind)[0])) > 0


@pytest.mark.parametrize("kind", ["detector", "export"])
def test_every_detector_among_the_seeds_is_good(kind):
    for files in seeds.seeds(kind):
        assert len(targets.use_files(kind, files)) == 1


def test_the_seeds_have_every_onnx_operator():
    nodes = [node for files in seeds.seeds("onnx") for node in schema.Model.FromString(files["m.onnx"]).graph.node]
    reached = {f"{node.domain}.{node.op_type}".removeprefix(".") for node in nodes}
    assert {*operators._ADAPTERS, *filter(operators.is_supported, OPS), "If", "Loop"} - reached == set()


def test_the_seeds_have_every_tflite_operator(tmp_path):
    reached = set()
    for files in seeds.seeds("tflite"):
        (tmp_path / "m.tflite").write_bytes(files["m.tflite"])
        reached |= {operator.name for operator in read_document(tmp_path / "m.tflite").main.operators}
    assert {*tflite_operators.ADAPTERS, *tflite_operators.CUSTOM_ADAPTERS} - reached == set()


def test_the_builder_tries_every_op():
    built_in = {name for name, op in OPS.items() if op.__module__.startswith("graphrt.ops.")}
    assert built_in - {sample.graph().nodes[0].op.op_name for sample in stock_samples()} == set()


@pytest.mark.parametrize("kind", seeds.KINDS)
@settings(max_examples=3 * settings.default.max_examples)
@given(random=randoms)
def test_damaged_files(kind, random):
    targets.fuzz_files(kind, targets.damaged_files(kind, random))


@settings(max_examples=10 * settings.default.max_examples)
@given(randoms)
def test_wrong_nodes(random):
    targets.fuzz_node(random)
