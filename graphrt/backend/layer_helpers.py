"""The part of `function_helpers` that is for network layers. A network alone need not import that for detection."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

from graphrt.backend.api import Context, Factory, Function, Validate
from graphrt.backend.channels_last import ChannelsLast
from graphrt.backend.control import CompiledIf, CompiledLoop
from graphrt.backend.device import DeviceFunction
from graphrt.backend.numpy_function import NumpyFunction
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
from graphrt.backend.params.sliding import (
    CONVOLUTION_OPS,
    POOLING_OPS,
    ConvolutionParams,
    PoolingParams,
    convolution_params,
    pooling_params,
)
from graphrt.op import Node, Op

_Params = TypeVar("_Params")
Kernel: TypeAlias = Callable[[_Params, Node, Context], Function | DeviceFunction]
_Resolve: TypeAlias = Callable[[Any, Node], _Params]
"""From an op and its node to the flat parameters that a kernel takes."""


def create(
    kinds: tuple[type[Op], ...], resolve: _Resolve[_Params], kernel: Kernel[_Params], validate: Validate | None
) -> Factory:
    def accepts(node: Node) -> str | None:
        if not isinstance(node.op, kinds):
            return f"its factory is for {' and '.join(kind.__name__ for kind in kinds)}"
        return validate(node) if validate else None

    return Factory(lambda node, context: kernel(resolve(node.op, node), node, context), accepts)


def _create_sliding(
    kinds: tuple[type[Op], ...], resolve: _Resolve[_Params], kernel: Kernel[_Params], validate: Validate | None
) -> Factory:
    def accepts(node: Node) -> str | None:
        if isinstance(node.op, ChannelsLast) and not isinstance(node.op.layer, kinds):
            return f"its factory is not for {node.op.label}"
        if (axes := node.outputs[0].rank - 2) > 2:
            return f"slides over one or two axes, not {axes}"
        return validate(node) if validate else None

    return create((*kinds, ChannelsLast), resolve, kernel, accepts)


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

    return create(ACTIVATION_OPS, lambda op, node: cast(Activation, activation_of(node)), kernel, accepts)


def create_formula(kernel: Kernel[FormulaParams], validate: Validate | None = None) -> Factory:
    """For `FORMULA_OPS`: the functions of one tensor that a convolution does not apply itself."""
    return create(FORMULA_OPS, formula_params, kernel, validate)


def create_arithmetic(kernel: Kernel[ArithmeticParams], validate: Validate | None = None) -> Factory:
    """For `ARITHMETIC_OPS`."""
    return create(ARITHMETIC_OPS, arithmetic_params, kernel, validate)


def create_loop() -> Factory:
    """A Loop needs no kernel: its body is scheduled like any graph."""
    return _create_control(CompiledLoop)


def create_if() -> Factory:
    """An If needs no kernel: its branches are scheduled like any graph."""
    return _create_control(CompiledIf)


def _create_control(compiled: type[CompiledIf | CompiledLoop]) -> Factory:
    def configure(node: Node, context: Context) -> Function:
        op: Any = node.op
        return NumpyFunction(compiled.run, compiled(op, context.compile), node, context)

    return Factory(configure)
