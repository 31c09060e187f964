"""Builds a graph from a file's operators.

An operator that cannot be built gets stand-ins for its outputs, so it stops only what needs them.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from graphrt import limits, ops
from graphrt.errors import FileError, GraphError
from graphrt.formats.tflite import detection, sources
from graphrt.formats.tflite.document import Document, OperatorRecord, Subgraph, TensorRecord
from graphrt.formats.tflite.flatbuffer import damaged
from graphrt.formats.tflite.operation import Adapter, Operation
from graphrt.formats.tflite.operators import ADAPTERS, CUSTOM_ADAPTERS
from graphrt.formats.tflite.options import read_options
from graphrt.formats.unsupported import Lack, NotSupported, is_missing, stand_ins
from graphrt.graph import Graph
from graphrt.op import building
from graphrt.tensor import Constant, Input, Tensor

_FLEX_PREFIX = "Flex"


def build_graph(document: Document, path: Path) -> Graph:
    main = document.main
    if not main.outputs:
        raise damaged("its graph has no outputs")
    file = _File(document, path)
    inputs = {number: file.input(number) for number in main.inputs}
    outputs = _Assembly(file, main, inputs, prefix="", depth=0).outputs()
    names = [main.tensors[number].name for number in main.outputs]
    return Graph(dict(zip(names, outputs)), inputs=[x for x in inputs.values() if isinstance(x, Input)])


class _File:
    """What the subgraphs of one file share."""

    def __init__(self, document: Document, path: Path) -> None:
        self.document = document
        self.path = path
        self._operator_count = 0

    def input(self, number: int) -> Tensor:
        record = self.document.main.tensors[number]
        try:
            return sources.graph_input(record)
        except NotSupported as error:
            return self.lacking(error.message, record.name)[0].named(record.name)

    def lacking(self, what: str, where: str, inputs: Sequence[Tensor | None] = (), count: int = 1) -> Sequence[Tensor]:
        return stand_ins(inputs, count, [Lack(self.path, what, repr(where))])

    def count_operator(self) -> None:
        """Subgraphs that each use the next one twice would otherwise unfold without end."""
        self._operator_count += 1
        message = "with its subgraphs unfolded, it has at least {} operators"
        limits.check("nodes", self._operator_count, message, str(self.path), FileError)


class _Assembly:
    """One use of a subgraph. `prefix` goes before its tensors' names."""

    def __init__(self, file: _File, subgraph: Subgraph, inputs: dict[int, Tensor], prefix: str, depth: int) -> None:
        self._file = file
        self._subgraph = subgraph
        self._tensors = dict(inputs)
        self._prefix = prefix
        self._depth = depth

    def outputs(self) -> list[Tensor]:
        for operator in self._subgraph.operators:
            self._file.count_operator()
            if not operator.outputs:  # Such as ASSIGN_VARIABLE. What reads its effect is refused in its turn.
                continue
            for number, tensor in zip(operator.outputs, self._build(operator)):
                if number in self._tensors and not is_missing(self._tensors[number]):
                    raise damaged(f"tensor {self._name(number)!r} is given a value twice")
                self._tensors[number] = tensor.named(self._name(number))
        return [self._tensor(number) for number in self._subgraph.outputs]

    def _name(self, number: int) -> str:
        return self._prefix + self._subgraph.tensors[number].name

    def _tensor(self, number: int) -> Tensor:
        """A constant is read when it is first needed."""
        if number not in self._tensors:
            self._tensors[number] = self._source(number)
        return self._tensors[number]

    def _source(self, number: int) -> Tensor:
        record = self._subgraph.tensors[number]
        if record.is_variable:
            return self._file.lacking("tensors that keep their value between runs", record.name)[0]
        if not sources.is_constant(record):
            cause = damaged(f"tensor {record.name!r} has no data, and is read before anything computes it")
            return stand_ins((), 1, error=GraphError(cause.message, str(self._file.path)))[0]
        try:
            return sources.constant(record)
        except NotSupported as error:
            return self._file.lacking(error.message, record.name)[0]

    def _build(self, operator: OperatorRecord) -> Sequence[Tensor]:
        """A tensor for each of the operator's outputs."""
        name = self._name(operator.outputs[0])
        count = len(operator.outputs)
        inputs = [None if number is None else self._tensor(number) for number in operator.inputs]
        adapter = (CUSTOM_ADAPTERS if operator.is_custom else ADAPTERS).get(operator.name)
        if adapter is None:
            return self._file.lacking(_describe_unknown(operator), name, inputs, count)
        records = self._subgraph.tensors
        try:
            with building(str(self._file.path), name):
                operation = Operation(
                    read_options(operator),
                    operator.custom_options,
                    inputs,
                    [None if number is None else records[number] for number in operator.inputs],
                    [records[number] for number in operator.outputs],
                    partial(self._unfold, name),
                )
                if any(map(is_missing, inputs)):
                    return stand_ins(inputs, count)
                return _own_tensors(_apply(adapter, operation), inputs)
        except NotSupported as error:
            return self._file.lacking(f"operator {operator.name}: {error.message}", name, inputs, count)
        except GraphError as error:
            return stand_ins(inputs, count, error=GraphError(f"{operator.name}: {error.message}", error.place))

    def _unfold(self, user: str, index: int, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        subgraphs = self._file.document.subgraphs
        if not 0 < index < len(subgraphs):
            raise damaged(f"it names subgraph {index} of {len(subgraphs)}")
        body = subgraphs[index]
        if len(inputs) != len(body.inputs):
            raise damaged(f"it gives {len(inputs)} inputs to a subgraph that takes {len(body.inputs)}")
        self._file.count_operator()
        limits.check("nesting", self._depth + 1, "its subgraphs nest {} deep", str(self._file.path), FileError)
        return _Assembly(self._file, body, dict(zip(body.inputs, inputs)), f"{user}/", self._depth + 1).outputs()


def _describe_unknown(operator: OperatorRecord) -> str:
    if not operator.is_custom:
        return f"operator {operator.name}"
    if operator.name.startswith(_FLEX_PREFIX):
        return f"operator {operator.name}, which is TensorFlow's own (convert the model without SELECT_TF_OPS)"
    return f"custom operator {operator.name}"


def _apply(adapter: Adapter, operation: Operation) -> list[Tensor]:
    """The outputs, as the file stores them."""
    try:
        result = adapter(operation)
    except (TypeError, ValueError, IndexError, OverflowError) as error:  # From inputs that are misshapen.
        raise GraphError(f"its inputs {list(operation.inputs)} do not fit it ({error})") from error
    results = [result] if isinstance(result, Tensor) else result
    if len(results) != len(operation.output_records):
        raise GraphError(f"it has {len(operation.output_records)} outputs, expected {len(results)}")
    if adapter is detection.post_process:  # LiteRT makes its outputs float32, whatever the file declares.
        return list(results)
    outputs = []
    for position, (tensor, record) in enumerate(zip(results, operation.output_records)):
        if is_missing(tensor) or _is_handed_on(tensor, record, operation):
            outputs.append(tensor)
            continue
        outputs.append(operation.as_output(tensor, position))
        if outputs[-1].dtype != operation.output_dtype(position):
            raise NotSupported(f"an output of {record.type} where its inputs give {outputs[-1].dtype}")
    return outputs


def _is_handed_on(tensor: Tensor, record: TensorRecord, operation: Operation) -> bool:
    """Whether it is an input with its type unchanged, which may be one that only constants can have."""
    return tensor in operation.inputs and operation.record(operation.inputs.index(tensor)).type == record.type


def _own_tensors(results: Sequence[Tensor], inputs: Sequence[Tensor | None]) -> list[Tensor]:
    """An operator that changes nothing still needs a tensor of its own, to carry its name."""
    outputs = []
    taken = set(inputs)
    for tensor in results:
        if tensor.value is not None and tensor in taken:
            tensor = Constant(tensor.value, tensor.dtype)
        elif tensor in taken:
            tensor = stand_ins([tensor], 1)[0] if is_missing(tensor) else ops.Identity()(tensor)
        taken.add(tensor)
        outputs.append(tensor)
    return outputs
