"""Factories that backends share, in the manner of Arm Compute Library's FunctionHelpers.

`create_x(kernel)` gives a factory that resolves a node's dialect into flat parameters and hands them to
`kernel(params, node, context)`. That returns the configured function, with the scratch memory it needs.
Each instantiation is logged to `graphrt.backend` at level INFO.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

from graphrt import ops
from graphrt.backend.api import Context, Factory, Function, Validate
from graphrt.backend.channels_last import ChannelsLast
from graphrt.backend.device import DeviceFunction
from graphrt.backend.loop import CompiledLoop
from graphrt.backend.numpy_function import NumpyFunction
from graphrt.backend.params.boxes import BoxClipParams, BoxDecodeParams, box_clip_params, box_decode_params
from graphrt.backend.params.elementwise import (
    ACTIVATION_OPS,
    ARITHMETIC_OPS,
    FORMULA_OPS,
    Activation,
    ArithmeticParams,
    FormulaParams,
    activation_of,
    arithmetic_params,
    formula_params,
)
from graphrt.backend.params.gaussian_nms import GaussianParams, gaussian_params
from graphrt.backend.params.heads import HeadParams, head_params
from graphrt.backend.params.masks import MaskParams, mask_params
from graphrt.backend.params.pictures import PictureParams, picture_params
from graphrt.backend.params.post_process import PostProcessParams, post_process_params
from graphrt.backend.params.priors import Grid, PriorParams, anchor_grid, prior_params
from graphrt.backend.params.proposals import ProposalSetup, generate_proposals_setup, proposal_setup
from graphrt.backend.params.rois import RoiParams, roi_params
from graphrt.backend.params.sliding import (
    CONVOLUTION_OPS,
    POOLING_OPS,
    ConvolutionParams,
    PoolingParams,
    convolution_params,
    pooling_params,
)
from graphrt.backend.params.suppression import (
    CollectParams,
    DetectionOutputParams,
    MulticlassParams,
    NmsParams,
    collect_params,
    detection_output_params,
    multiclass_params,
    nms_params,
)
from graphrt.op import Node, Op
from graphrt.ops.heads import HEADS
from graphrt.tensor import Array

_Params = TypeVar("_Params")
Kernel: TypeAlias = Callable[[_Params, Node, Context], Function | DeviceFunction]


def _create(
    kinds: tuple[type[Op], ...],
    resolve: Callable[[Any, Node], _Params],
    kernel: Kernel[_Params],
    validate: Validate | None,
) -> Factory:
    def accepts(node: Node) -> str | None:
        if not isinstance(node.op, kinds):
            return f"its factory is for {' and '.join(kind.__name__ for kind in kinds)}"
        return validate(node) if validate else None

    return Factory(lambda node, context: kernel(resolve(node.op, node), node, context), accepts)


def _create_sliding(
    kinds: tuple[type[Op], ...],
    resolve: Callable[[Any, Node], _Params],
    kernel: Kernel[_Params],
    validate: Validate | None,
) -> Factory:
    def accepts(node: Node) -> str | None:
        if isinstance(node.op, ChannelsLast) and not isinstance(node.op.layer, kinds):
            return f"its factory is not for {node.op.label}"
        if (axes := node.outputs[0].rank - 2) > 2:
            return f"slides over one or two axes, not {axes}"
        return validate(node) if validate else None

    return _create((*kinds, ChannelsLast), resolve, kernel, accepts)


def create_convolution(kernel: Kernel[ConvolutionParams], validate: Validate | None = None) -> Factory:
    """For `CONVOLUTION_OPS`, and for a `ChannelsLast` of one."""
    return _create_sliding(CONVOLUTION_OPS, convolution_params, kernel, validate)


def create_pooling(kernel: Kernel[PoolingParams], validate: Validate | None = None) -> Factory:
    """For `POOLING_OPS`, and for a `ChannelsLast` of one."""
    return _create_sliding(POOLING_OPS, pooling_params, kernel, validate)


def create_activation(kernel: Kernel[Activation], validate: Validate | None = None) -> Factory:
    """For `ACTIVATION_OPS`. It leaves a Clip with a computed bound to `create_arithmetic`."""

    def accepts(node: Node) -> str | None:
        if reason := validate and validate(node):
            return reason
        return None if activation_of(node) else "needs bounds that are constant numbers"

    return _create(ACTIVATION_OPS, lambda op, node: cast(Activation, activation_of(node)), kernel, accepts)


def create_formula(kernel: Kernel[FormulaParams], validate: Validate | None = None) -> Factory:
    """For `FORMULA_OPS`: the functions of one tensor that a convolution does not apply itself."""
    return _create(FORMULA_OPS, formula_params, kernel, validate)


def create_arithmetic(kernel: Kernel[ArithmeticParams], validate: Validate | None = None) -> Factory:
    """For `ARITHMETIC_OPS`."""
    return _create(ARITHMETIC_OPS, arithmetic_params, kernel, validate)


def create_prior_box(kernel: Kernel[PriorParams], validate: Validate | None = None) -> Factory:
    return _create((ops.PriorBox, ops.PriorBoxClustered), prior_params, kernel, validate)


def create_compute_all_anchors(kernel: Kernel[Grid], validate: Validate | None = None) -> Factory:
    return _create((ops.ComputeAllAnchors,), anchor_grid, kernel, validate)


def create_proposal(kernel: Kernel[ProposalSetup], validate: Validate | None = None) -> Factory:
    return _create((ops.Proposal,), proposal_setup, kernel, validate)


def create_generate_proposals(kernel: Kernel[ProposalSetup], validate: Validate | None = None) -> Factory:
    return _create((ops.GenerateProposals,), generate_proposals_setup, kernel, validate)


def create_box_clip(kernel: Kernel[BoxClipParams], validate: Validate | None = None) -> Factory:
    return _create((ops.BoxClip,), box_clip_params, kernel, validate)


def create_detection_output(kernel: Kernel[DetectionOutputParams], validate: Validate | None = None) -> Factory:
    return _create((ops.DetectionOutput,), detection_output_params, kernel, validate)


def create_detection_post_process(kernel: Kernel[PostProcessParams], validate: Validate | None = None) -> Factory:
    return _create((ops.DetectionPostProcess,), post_process_params, kernel, validate)


def create_box_decode(kernel: Kernel[BoxDecodeParams], validate: Validate | None = None) -> Factory:
    return _create((ops.BoxDecode,), box_decode_params, kernel, validate)


def create_non_max_suppression(kernel: Kernel[NmsParams], validate: Validate | None = None) -> Factory:
    return _create((ops.NonMaxSuppression, ops.NMSRotated), nms_params, kernel, validate)


def create_multiclass_nms(kernel: Kernel[MulticlassParams], validate: Validate | None = None) -> Factory:
    return _create((ops.MulticlassNMS,), multiclass_params, kernel, validate)


def create_gaussian_nms(kernel: Kernel[GaussianParams], validate: Validate | None = None) -> Factory:
    return _create((ops.GaussianNMS,), gaussian_params, kernel, validate)


def create_collect_proposals(kernel: Kernel[CollectParams], validate: Validate | None = None) -> Factory:
    return _create((ops.CollectProposals,), collect_params, kernel, validate)


def create_roi_pooling(kernel: Kernel[RoiParams], validate: Validate | None = None) -> Factory:
    return _create((ops.RoIAlign, ops.MultiScaleRoIAlign, ops.RoIPool, ops.PSROIPooling), roi_params, kernel, validate)


def create_head_decode(kernel: Kernel[HeadParams], validate: Validate | None = None) -> Factory:
    return _create(HEADS, head_params, kernel, validate)


def create_masks(kernel: Kernel[MaskParams], validate: Validate | None = None) -> Factory:
    return _create((ops.AssembleMasks, ops.HasMask), mask_params, kernel, validate)


def create_prepare_picture(kernel: Kernel[PictureParams], validate: Validate | None = None) -> Factory:
    return _create((ops.PreparePicture,), picture_params, kernel, validate)


def create_loop() -> Factory:
    """A Loop needs no kernel: its body is scheduled like any graph."""

    def configure(node: Node, context: Context) -> Function:
        op: Any = node.op
        return NumpyFunction(CompiledLoop.run, CompiledLoop(op, context.compile), node, context)

    return Factory(configure)


def create_if() -> Factory:
    """An If needs no kernel: its branches are scheduled like any graph."""

    def choose(runs: Any, condition: Array, *arrays: Array) -> list[Array]:
        if_true, if_false = runs
        branch, run = if_true if condition.item() else if_false
        return list(run(dict(zip(branch.inputs, arrays))).values())

    def configure(node: Node, context: Context) -> Function:
        op: Any = node.op
        runs = [(branch, context.compile(branch)) for branch in (op.then_branch, op.else_branch)]
        return NumpyFunction(choose, runs, node, context)

    return Factory(configure)
