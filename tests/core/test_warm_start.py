"""What keeps a start short: passes that share nodes, few imports, and a collector that waits."""

import gc
import subprocess
import sys

import pytest

import graphrt
from graphrt import Graph, Input, ops
from graphrt.backend import rewrite


def chain():
    """Named throughout, as after any pass."""
    return rewrite(Graph({"y": ops.Abs()(ops.Neg()(ops.Relu()(Input("x", [2]))))}))


def test_a_rewrite_that_changes_nothing_gives_its_graph():
    graph = chain()
    assert rewrite(graph, lambda node, _: None) is graph
    assert rewrite(graph, lambda node, _: node.outputs) is graph


def test_a_rewrite_shares_the_nodes_before_the_first_change():
    graph = chain()
    relu, _, last = graph.nodes
    changed = rewrite(graph, lambda node, _: ops.Exp()(ops.Sin()(*node.operands)) if node.op == ops.Neg() else None)
    assert [node.op.op_name for node in changed.nodes] == ["Relu", "Sin", "Exp", "Abs"]
    assert (changed.nodes[0] is relu, changed.nodes[-1] is last) == (True, False)
    assert len({node.name for node in changed.nodes}) == 4
    assert rewrite(changed) is changed


def test_a_rewrite_still_drops_what_is_only_kept():
    x = Input("x", [2])
    y, spare = (op.named(name)(x).named(name) for op, name in ((ops.Relu(), "y"), (ops.Neg(), "spare")))
    assert rewrite(Graph({"y": y}, keep=[spare])).nodes == (y.node,)


def test_compiling_names_nothing_in_the_users_graph():
    y = ops.Relu()(ops.Neg()(Input("x", [2])))
    graph = Graph({"y": y})
    graphrt.compile(graph, "numpy")
    assert {(node.site.name, node.outputs[0].name) for node in graph.nodes} == {(None, None)}


@pytest.mark.parametrize("is_enabled", [True, False])
def test_the_collector_is_left_as_it_was(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        graphrt.compile(chain(), "numpy")
        with pytest.raises(graphrt.FileError):
            graphrt.load("absent.onnx")
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()


def test_a_warm_start_imports_only_what_it_needs():
    unneeded = {"numba", "importlib.metadata", "subprocess", "graphrt_numba.detection.kernels.proposals"}
    code = f"""import sys, graphrt
graphrt.compile(graphrt.Graph({{"y": graphrt.ops.Relu()(graphrt.Input("x", [2]))}})).run({{"x": [1, 2]}})
print(*{unneeded} & set(sys.modules))"""
    subprocess.check_output([sys.executable, "-c", code])  # It may have to compile.
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


def test_a_table_that_loads_lazily_combines_like_a_dict():
    from graphrt_numpy import backend

    table = backend.functions
    other = {ops.Relu: table[ops.Abs]}
    assert (table | other)[ops.Relu] is table[ops.Abs]
    assert other | table == table.copy() == dict(table)
