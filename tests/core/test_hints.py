"""Errors for two usual slips say what to do."""

import pytest

import graphrt
from graphrt import BackendError, Graph, GraphError, Input, ops
from graphrt.backend import Backend, registry


def test_all_outputs_of_a_node_in_place_of_one():
    im_info = Input("im_info", [1, 3])
    proposals = ops.Proposal()(Input("scores", [1, 18, 4, 4]), Input("deltas", [1, 36, 4, 4]), im_info)
    with pytest.raises(GraphError, match=r"choose one, such as \.rois"):
        ops.BoxClip()(proposals, im_info)


def test_an_installed_backend_that_has_the_op_is_named(monkeypatch):
    installed = Backend("extra", {ops.Relu: registry.find_backend("numpy").functions[ops.Relu]})
    monkeypatch.setattr(registry, "plugged_in_backends", lambda: {"extra": installed})
    with pytest.raises(BackendError, match="the installed backend 'extra' has this op"):
        graphrt.compile(Graph({"y": ops.Relu()(Input("x", [2]))}), Backend("empty", {}), fallback=False)
