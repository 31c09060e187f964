"""ONNX files with what graphrt never writes: old opsets, sequences, functions and onnxruntime's operators."""

import re

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, parser

from graphrt.formats.onnx import schema
from support.onnx_cases import SWEEPS
from support.onnx_cases.drawing import Draw
from support.onnx_cases.judging import model_and_feeds

_HEAD = '<ir_version: 10, opset_import: ["": 21, "ms": 1, "local": 1]>'
_INPUTS = "float[1, 4, 3, 3] maps, uint8[1, 4, 3, 3] bytes, float[N, 16] rows, uint8[2, 16] byte_rows, int64[2] at"
_CONSTANTS = {
    "s": np.float32(0.05),
    "z": np.uint8(120),
    "filters": np.ones((4, 4, 1, 1), np.float32),
    "byte_filters": np.full((4, 4, 1, 1), 125, np.uint8),
    "matrix": np.eye(16, 2, dtype=np.float32),
    "byte_matrix": np.full((16, 2), 125, np.uint8),
    "packed": np.full((2, 1, 8), 0x37, np.uint8),
    "scales": np.float32([[0.1], [0.2]]),
    "gains": np.ones(16, np.float32),
    "zero": np.int64(0),
    "two": np.int64(2),
    "yes": np.array(True),
}
_NIBBLES = helper.make_tensor("nibbles", TensorProto.INT4, (2, 16), [-3, 5] * 16)
_TO_FLOAT = "reals = Cast <to = 1> (sums) both = Mul (step, s) y = Mul (reals, both)"
# Each makes `y`. The domain `ms` stands for onnxruntime's.
_BODIES = (
    "y = ms.BiasGelu (rows, gains)",
    "a = ms.FastGelu (rows) b = ms.Gelu (a) y = ms.QuickGelu <alpha = 1.5> (b)",
    'y = ms.FusedConv <activation = "Clip", activation_params = [0.0, 6.0]> (maps, filters, "", maps)',
    'y = ms.FusedGemm <activation = "LeakyRelu", activation_alpha = 0.1> (rows, matrix)',
    "a = ms.FusedMatMul <alpha = 0.5, transB = 1> (rows, rows) y = ms.TransposeMatMul <transA = 1> (a, rows)",
    "grid = Constant <value = float[1, 1, 1, 2] {0.5, 0}> () y = ms.GridSample (maps, grid)",
    "y = SimplifiedLayerNormalization <axis = -1> (rows, gains)",
    "y = ms.SkipLayerNormalization <epsilon = 0.001> (rows, rows, gains, gains)",
    "y = ms.SkipSimplifiedLayerNormalization (rows, rows, gains)",
    "q = ms.QuantizeLinear (maps, s, z) y = ms.DequantizeLinear (q, s, z)",
    "y = ms.QLinearConv <channels_last = 0, strides = [2, 2]> (bytes, s, z, byte_filters, s, z, s, z)",
    "y = ms.QGemm <alpha = 0.5> (byte_rows, s, z, byte_matrix, s, z)",
    "a = ms.QLinearAdd (bytes, s, z, bytes, s, z, s, z) y = ms.QLinearMul (a, s, z, bytes, s, z, s, z)",
    "y = ms.QLinearAveragePool <kernel_shape = [2, 2], ceil_mode = 1, count_include_pad = 1> (bytes, s, z, s, z)",
    "y = ms.QLinearGlobalAveragePool <channels_last = 1> (bytes, s, z, s, z)",
    "y = ms.NhwcMaxPool <kernel_shape = [2, 2]> (bytes)",
    "y = ms.QLinearConcat <axis = 1> (s, z, bytes, s, z, bytes, s, z)",
    "a = ms.QLinearLeakyRelu <alpha = 0.1> (bytes, s, z, s, z) y = ms.QLinearSigmoid (a, s, z, s, z)",
    "y = ms.QLinearReduceMean <axes = [2], keepdims = 0> (bytes, s, z, s, z)",
    "y = ms.QLinearSoftmax <axis = 1, opset = 13> (bytes, s, z, s, z)",
    "y = ms.QLinearWhere (yes, bytes, s, z, bytes, s, z, s, z)",
    "y = ms.DynamicQuantizeMatMul (rows, byte_matrix, s, z)",
    "y = ms.MatMulIntegerToFloat (byte_rows, byte_matrix, s, s, z, z)",
    f"q, step, level = DynamicQuantizeLinear (maps) sums = ConvInteger (q, byte_filters, level, z) {_TO_FLOAT}",
    "y = ms.MatMulNBits <K = 16, N = 2, bits = 4, block_size = 16> (rows, packed, scales)",
    "y = ms.GatherBlockQuantized <block_size = 16, gather_axis = 0, quantize_axis = 1> (nibbles, at, scales)",
    "w = DequantizeLinear <axis = 1, block_size = 16> (nibbles, scales) y = Gemm <transB = 1> (rows, w)",
    """parts = SplitToSequence <axis = 1> (maps, two) more = SequenceInsert (parts, maps, zero)
       fewer = SequenceErase (more, two) n = SequenceLength (fewer) part = SequenceAt (fewer, zero)
       all = SequenceConstruct (part, part) y = ConcatFromSequence <axis = 0, new_axis = 1> (all)""",
    """none = SequenceEmpty <dtype = 1> () all = Loop (two, yes, none) <body = b (int64 i, bool c, seq(float) a)
       => (bool go, seq(float) r) { go = Identity (c) part = Gather <axis = 1> (maps, i) r = SequenceInsert (a, part) }>
       y = ConcatFromSequence <axis = 1> (all)""",
    """y, all = Loop (two, yes, maps) <body = b (int64 i, bool c, float[] a) => (bool go, float[] r, float[] each) {
       go = Less (i, two) is_first = Equal (i, zero) each = Neg (a) r = If (is_first) <
       then_branch = t () => (float[] u) { u = Mul (a, s) },
       else_branch = e () => (float[] v) { v = Add (a, maps) }> }>""",
    "a = local.Twice <slope = 0.2> (maps) y = local.Twice (a)",
)
_FUNCTIONS = """
<domain: "local", opset_import: ["": 21, "local": 1]>
Twice <slope: float = 0.1> (x) => (y) { a = local.Once <slope: float = @slope> (x) y = local.Once (a) }
<domain: "local", opset_import: ["": 21]>
Once <slope> (x) => (y) { a = LeakyRelu <alpha: float = @slope> (x) k = Constant <value = float {2}> () y = Mul (a, k) }
"""


def written_files() -> list[bytes]:
    return list(map(_file_of, _BODIES))


def swept_files() -> list[bytes]:
    """Each of ONNX's own operators in its oldest and newest opset, from the tests' sweeps."""
    schemas = onnx.defs.get_all_schemas_with_history()
    files = []
    for operator, sweep in SWEEPS.items():
        versions = [entry for entry in schemas if entry.name == operator and not entry.domain]
        firsts = {max(entry.since_version, schema.OLDEST_OPSET) for entry in versions if not entry.deprecated}
        opsets = sorted(opset for opset in firsts if opset <= schema.NEWEST_OPSET)
        for opset in {*opsets[:1], *opsets[-1:]}:
            draw = Draw(operator, opset, seed=0)
            model, _ = model_and_feeds(sweep(draw), draw)
            files.append(model.SerializeToString())
    return files


def _file_of(body: str) -> bytes:
    """With only the inputs and constants that the body names, so that damage falls on what is used."""
    functions = _FUNCTIONS if "local." in body else ""
    model = parser.parse_model(f"{_HEAD} g ({_INPUTS}) => (float y) {{ {body} }} {functions}")
    named = set(re.findall(r"\w+", body))
    inputs = [value for value in model.graph.input if value.name in named]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    constants = [_NIBBLES, *(numpy_helper.from_array(np.asarray(array), name) for name, array in _CONSTANTS.items())]
    model.graph.initializer.extend(constant for constant in constants if constant.name in named)
    for part in (*model.graph.node, *model.opset_import):
        if part.domain == "ms":
            part.domain = "com.microsoft"
    return model.SerializeToString()
