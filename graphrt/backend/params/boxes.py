"""Parameters of the nodes that change each box on its own."""

from typing import NamedTuple

from graphrt import ops
from graphrt.op import Node


class BoxClipParams(NamedTuple):
    to_last_pixel: bool
    """Clip to the last pixel of the image before it was scaled, not to the scaled image's edge."""
    has_image_column: bool


def box_clip_params(op: ops.BoxClip, node: Node) -> BoxClipParams:
    return BoxClipParams(op.dialect == "paddle", node.operands[0].shape[-1] == 5)
