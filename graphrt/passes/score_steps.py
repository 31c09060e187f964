"""Warns of scores that were stored in 8 bits too coarsely to mean anything.

That happens when boxes in pixels share a tensor, and so a scale, with probabilities: 640 / 255 is a step of 2.5.
"""

import logging

from graphrt import ops
from graphrt.graph import Graph
from graphrt.ops.heads import Head
from graphrt.passes.nodes import MOVES
from graphrt.tensor import FLOAT, Tensor

log = logging.getLogger("graphrt")

_COARSEST_PROBABILITY_STEP = 1 / 16
_COARSEST_LOGIT_STEP = 1.0


def check_score_steps(graph: Graph) -> None:
    for node in graph.nodes:
        if not isinstance(node.op, Head):
            continue
        scales = iter(node.op.scales)
        steps = []
        for position, tensor in enumerate(node.operands):
            step = score_step(tensor) if tensor.dtype == FLOAT else next(scales)
            fields = node.op.contents[position % len(node.op.contents)].split("+")
            if "classes" in fields or "objectness" in fields:
                steps.append(step)
        warn_if_coarse(max(steps), node.place, are_logits=node.op.scores == "logits")


def score_step(tensor: Tensor) -> float:
    """From one value to the next, if the tensor was 8 bits just before; else 0."""
    while tensor.node and isinstance(tensor.node.op, MOVES):
        tensor = tensor.node.operands[0]
    if tensor.node is None or not isinstance(tensor.node.op, ops.DequantizeLinear):
        return 0.0
    scale = tensor.node.operands[1].value
    return float(scale.min()) if scale is not None and scale.size else 0.0


def warn_if_coarse(step: float, place: str | None, *, are_logits: bool = False) -> None:
    if step > (_COARSEST_LOGIT_STEP if are_logits else _COARSEST_PROBABILITY_STEP):
        log.warning(
            "%s: the scores are quantised in steps of %.3g, which leaves them no resolution; "
            "export the network with its boxes as fractions, or with the scores in a tensor of their own",
            place,
            step,
        )
