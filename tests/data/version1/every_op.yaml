version: 1
weights: every_op.safetensors
inputs:
  Abs_x0: {shape: [2, 17, 5, 7]}
  Atan_x0: {shape: [2, 17, 5, 7]}
  Ceil_x0: {shape: [2, 17, 5, 7]}
  Celu_x0: {shape: [2, 17, 5, 7]}
  Cos_x0: {shape: [2, 17, 5, 7]}
  Elu_x0: {shape: [2, 17, 5, 7]}
  Erf_x0: {shape: [2, 17, 5, 7]}
  Exp_x0: {shape: [2, 17, 5, 7]}
  Floor_x0: {shape: [2, 17, 5, 7]}
  Gelu_x0: {shape: [2, 17, 5, 7]}
  HardSigmoid_x0: {shape: [2, 17, 5, 7]}
  HardSwish_x0: {shape: [2, 17, 5, 7]}
  Identity_x0: {shape: [2, 17, 5, 7]}
  LeakyRelu_x0: {shape: [2, 17, 5, 7]}
  Mish_x0: {shape: [2, 17, 5, 7]}
  Neg_x0: {shape: [2, 17, 5, 7]}
  Relu_x0: {shape: [2, 17, 5, 7]}
  Round_x0: {shape: [2, 17, 5, 7]}
  Selu_x0: {shape: [2, 17, 5, 7]}
  Sigmoid_x0: {shape: [2, 17, 5, 7]}
  Sign_x0: {shape: [2, 17, 5, 7]}
  Sin_x0: {shape: [2, 17, 5, 7]}
  Softplus_x0: {shape: [2, 17, 5, 7]}
  Softsign_x0: {shape: [2, 17, 5, 7]}
  Swish_x0: {shape: [2, 17, 5, 7]}
  Tanh_x0: {shape: [2, 17, 5, 7]}
  ThresholdedRelu_x0: {shape: [2, 17, 5, 7]}
  Flatten_x0: {shape: [2, 17, 5, 7]}
  Transpose_x0: {shape: [2, 17, 5, 7]}
  Shape_x0: {shape: [2, 17, 5, 7]}
  Softmax_x0: {shape: [2, 17, 5, 7]}
  LogSoftmax_x0: {shape: [2, 17, 5, 7]}
  L2Normalize_x0: {shape: [2, 17, 5, 7]}
  ArgMax_x0: {shape: [2, 17, 5, 7]}
  ArgMin_x0: {shape: [2, 17, 5, 7]}
  IsInf_x0: {shape: [2, 17, 5, 7]}
  IsNaN_x0: {shape: [2, 17, 5, 7]}
  Trilu_x0: {shape: [2, 17, 5, 7]}
  GlobalAveragePool_x0: {shape: [2, 17, 5, 7]}
  GlobalMaxPool_x0: {shape: [2, 17, 5, 7]}
  Log_x0: {shape: [2, 17, 5, 7]}
  Sqrt_x0: {shape: [2, 17, 5, 7]}
  Reciprocal_x0: {shape: [2, 17, 5, 7]}
  Tan_x0: {shape: [2, 17, 5, 7]}
  Add_x0: {shape: [2, 17, 5, 7]}
  Add_x1: {shape: [2, 17, 5, 7]}
  Sub_x0: {shape: [2, 17, 5, 7]}
  Sub_x1: {shape: [2, 17, 5, 7]}
  Mul_x0: {shape: [2, 17, 5, 7]}
  Mul_x1: {shape: [2, 17, 5, 7]}
  Max_x0: {shape: [2, 17, 5, 7]}
  Max_x1: {shape: [2, 17, 5, 7]}
  Min_x0: {shape: [2, 17, 5, 7]}
  Min_x1: {shape: [2, 17, 5, 7]}
  Sum_x0: {shape: [2, 17, 5, 7]}
  Sum_x1: {shape: [2, 17, 5, 7]}
  PRelu_x0: {shape: [2, 17, 5, 7]}
  PRelu_x1: {shape: [2, 17, 5, 7]}
  Equal_x0: {shape: [2, 17, 5, 7]}
  Equal_x1: {shape: [2, 17, 5, 7]}
  Greater_x0: {shape: [2, 17, 5, 7]}
  Greater_x1: {shape: [2, 17, 5, 7]}
  GreaterOrEqual_x0: {shape: [2, 17, 5, 7]}
  GreaterOrEqual_x1: {shape: [2, 17, 5, 7]}
  Less_x0: {shape: [2, 17, 5, 7]}
  Less_x1: {shape: [2, 17, 5, 7]}
  LessOrEqual_x0: {shape: [2, 17, 5, 7]}
  LessOrEqual_x1: {shape: [2, 17, 5, 7]}
  And_x0: {shape: [2, 17, 5, 7], dtype: bool}
  And_x1: {shape: [2, 17, 5, 7], dtype: bool}
  Or_x0: {shape: [2, 17, 5, 7], dtype: bool}
  Or_x1: {shape: [2, 17, 5, 7], dtype: bool}
  Xor_x0: {shape: [2, 17, 5, 7], dtype: bool}
  Xor_x1: {shape: [2, 17, 5, 7], dtype: bool}
  ReduceL1_x0: {shape: [2, 17, 5, 7]}
  ReduceL2_x0: {shape: [2, 17, 5, 7]}
  ReduceLogSum_x0: {shape: [2, 17, 5, 7]}
  ReduceLogSumExp_x0: {shape: [2, 17, 5, 7]}
  ReduceMax_x0: {shape: [2, 17, 5, 7]}
  ReduceMean_x0: {shape: [2, 17, 5, 7]}
  ReduceMin_x0: {shape: [2, 17, 5, 7]}
  ReduceProd_x0: {shape: [2, 17, 5, 7]}
  ReduceSum_x0: {shape: [2, 17, 5, 7]}
  ReduceSumSquare_x0: {shape: [2, 17, 5, 7]}
  Not_x0: {shape: [2, 17, 5, 7], dtype: bool}
  Div_x0: {shape: [2, 17, 5, 7]}
  Div_x1: {shape: [2, 17, 5, 7]}
  Pow_x0: {shape: [2, 17, 5, 7]}
  Pow_x1: {shape: [2, 17, 5, 7]}
  Mod_x0: {shape: [18], dtype: int64}
  Where_x0: {shape: [2, 17, 5, 7], dtype: bool}
  Where_x1: {shape: [2, 17, 5, 7]}
  Where_x2: {shape: [2, 17, 5, 7]}
  Clip_x0: {shape: [2, 17, 5, 7]}
  Cast_x0: {shape: [19], dtype: int64}
  QuantizeLinear_x0: {shape: [2, 17, 5, 7]}
  DequantizeLinear_x0: {shape: [2, 17, 5, 7], dtype: int8}
  CumSum_x0: {shape: [2, 17, 5, 7]}
  Concat_x0: {shape: [2, 12, 6, 10]}
  Concat_x1: {shape: [2, 12, 6, 10]}
  Pad_x0: {shape: [2, 12, 6, 10]}
  Reshape_x0: {shape: [2, 12, 6, 10]}
  Squeeze_x0: {shape: [2, 1, 6, 10]}
  Unsqueeze_x0: {shape: [2, 12, 6, 10]}
  DepthToSpace_x0: {shape: [2, 12, 6, 10]}
  SpaceToDepth_x0: {shape: [2, 12, 6, 10]}
  Slice_x0: {shape: [2, 12, 6, 10]}
  Split_x0: {shape: [2, 12, 6, 10]}
  Tile_x0: {shape: [9, 19]}
  Expand_x0: {shape: [9, 19]}
  Gather_x0: {shape: [9, 19]}
  Gather_x1: {shape: [3, 2], dtype: int64}
  GatherElements_x0: {shape: [9, 19]}
  GatherElements_x1: {shape: [3, 2], dtype: int64}
  GatherND_x0: {shape: [9, 19]}
  GatherND_x1: {shape: [3, 2], dtype: int64}
  ScatterElements_x0: {shape: [9, 19]}
  ScatterElements_x1: {shape: [3, 2], dtype: int64}
  ScatterElements_x2: {shape: [3, 2]}
  ScatterND_x0: {shape: [9, 19]}
  ScatterND_x1: {shape: [3, 2], dtype: int64}
  ScatterND_x2: {shape: [3]}
  TopK_x0: {shape: [9, 19]}
  NonZero_x0: {shape: [9, 19], dtype: bool}
  ConstantOfShape_x0: {shape: [2], dtype: int64}
  Range_x0: {shape: [], dtype: int64}
  Range_x1: {shape: [], dtype: int64}
  Range_x2: {shape: [], dtype: int64}
  If_x0: {shape: [], dtype: bool}
  If_x1: {shape: [9, 19]}
  Conv_x0: {shape: [2, 18, 11, 13]}
  ConvTranspose_x0: {shape: [2, 18, 11, 13]}
  MaxPool_x0: {shape: [2, 18, 11, 13]}
  AveragePool_x0: {shape: [2, 18, 11, 13]}
  BatchNormalization_x0: {shape: [2, 18, 11, 13]}
  InstanceNormalization_x0: {shape: [2, 18, 11, 13]}
  LayerNormalization_x0: {shape: [7, 33]}
  LRN_x0: {shape: [2, 18, 11, 13]}
  Gemm_x0: {shape: [7, 33]}
  MatMul_x0: {shape: [2, 18, 11, 13]}
  MatMul_x1: {shape: [18, 13, 9]}
  Einsum_x0: {shape: [7, 33]}
  Einsum_x1: {shape: [5, 33]}
  Resize_x0: {shape: [2, 18, 11, 13]}
  GridSample_x0: {shape: [2, 18, 11, 13]}
  GridSample_x1: {shape: [2, 4, 5, 2]}
  PreparePicture_x0: {shape: [2, 21, 34, 3], dtype: uint8}
  PriorBox_x0: {shape: [2, 18, 11, 13]}
  PriorBoxClustered_x0: {shape: [2, 18, 11, 13]}
  ComputeAllAnchors_x0: {shape: [9, 4]}
  Proposal_x0: {shape: [2, 18, 5, 6]}
  Proposal_x1: {shape: [2, 36, 5, 6]}
  Proposal_x2: {shape: [2, 3]}
  GenerateProposals_x0: {shape: [2, 9, 5, 6]}
  GenerateProposals_x1: {shape: [2, 36, 5, 6]}
  GenerateProposals_x2: {shape: [9, 4]}
  GenerateProposals_x3: {shape: [2, 3]}
  CollectProposals_x0: {shape: [7, 5]}
  CollectProposals_x1: {shape: [7]}
  CollectProposals_x2: {shape: [2], dtype: int32}
  CollectProposals_x3: {shape: [7, 5]}
  CollectProposals_x4: {shape: [7]}
  CollectProposals_x5: {shape: [2], dtype: int32}
  BoxClip_x0: {shape: [7, 4]}
  BoxClip_x1: {shape: [2, 3]}
  BoxClip_x2: {shape: [2], dtype: int32}
  BoxDecode_x0: {shape: [7, 4]}
  BoxDecode_x1: {shape: [7, 8]}
  RoIAlign_x0: {shape: [2, 18, 11, 13]}
  RoIAlign_x1: {shape: [7, 5]}
  RoIPool_x0: {shape: [2, 18, 11, 13]}
  RoIPool_x1: {shape: [7, 5]}
  PSROIPooling_x0: {shape: [2, 18, 11, 13]}
  PSROIPooling_x1: {shape: [7, 5]}
  MultiScaleRoIAlign_x0: {shape: [2, 18, 11, 13]}
  MultiScaleRoIAlign_x1: {shape: [2, 18, 6, 7]}
  MultiScaleRoIAlign_x2: {shape: [7, 5]}
  DetectionOutput_x0: {shape: [2, 92]}
  DetectionOutput_x1: {shape: [2, 69]}
  DetectionOutput_x2: {shape: [1, 2, 92]}
  NonMaxSuppression_x0: {shape: [2, 23, 4]}
  NonMaxSuppression_x1: {shape: [2, 3, 23]}
  NMSRotated_x0: {shape: [2, 23, 5]}
  NMSRotated_x1: {shape: [2, 3, 23]}
  MulticlassNMS_x0: {shape: [7, 4]}
  MulticlassNMS_x1: {shape: [7, 3]}
  MulticlassNMS_x2: {shape: [2], dtype: int32}
  YoloDecode_x0: {shape: [2, 18, 11, 13]}
  YoloxDecode_x0: {shape: [2, 18, 11, 13]}
  DistanceDecode_x0: {shape: [2, 18, 11, 13], dtype: int8}
  SsdDecode_x0: {shape: [2, 18, 11, 13]}
  PlainDecode_x0: {shape: [2, 41, 8]}
constants:
  constant: {value: [1], dtype: int64}
  constant_2: {value: [1], dtype: int64}
  constant_3: {value: [1], dtype: int64}
  constant_4: {value: [1], dtype: int64}
  constant_5: {value: [1], dtype: int64}
  constant_6: {value: [1], dtype: int64}
  constant_7: {value: [1], dtype: int64}
  constant_8: {value: [1], dtype: int64}
  constant_9: {value: [1], dtype: int64}
  constant_10: {value: [1], dtype: int64}
  constant_11: {value: 4, dtype: int64}
  constant_12: -1.0
  constant_13: 1.5
  constant_14: 0.05
  constant_15: {value: 3, dtype: int8}
  constant_16: 0.05
  constant_17: {value: 3, dtype: int8}
  constant_18: {value: 1, dtype: int64}
  constant_19: {value: [0, 0, 1, 2, 0, 0, 3, 0], dtype: int64}
  constant_20: {value: [-1, 8, 3], dtype: int64}
  constant_21: {value: [1], dtype: int64}
  constant_22: {value: [2], dtype: int64}
  constant_23: {value: [1, 8], dtype: int64}
  constant_24: {value: [99, 0], dtype: int64}
  constant_25: {value: [1, 3], dtype: int64}
  constant_26: {value: [2, -3], dtype: int64}
  constant_27: {value: [5, 7], dtype: int64}
  constant_28: {value: [2, 3], dtype: int64}
  constant_29: {value: [2, 1, 1], dtype: int64}
  constant_30: {value: [5], dtype: int64}
  constant_31: 1.5
  constant_39: [1.0, 1.0, 2.0, 2.0]
nodes:
- op: Abs
  inputs: [Abs_x0]
  outputs: [Abs_y0]
- op: Atan
  inputs: [Atan_x0]
  outputs: [Atan_y0]
- op: Ceil
  inputs: [Ceil_x0]
  outputs: [Ceil_y0]
- op: Celu
  inputs: [Celu_x0]
  outputs: [Celu_y0]
- op: Cos
  inputs: [Cos_x0]
  outputs: [Cos_y0]
- op: Elu
  inputs: [Elu_x0]
  outputs: [Elu_y0]
- op: Erf
  inputs: [Erf_x0]
  outputs: [Erf_y0]
- op: Exp
  inputs: [Exp_x0]
  outputs: [Exp_y0]
- op: Floor
  inputs: [Floor_x0]
  outputs: [Floor_y0]
- op: Gelu
  inputs: [Gelu_x0]
  outputs: [Gelu_y0]
- op: HardSigmoid
  inputs: [HardSigmoid_x0]
  outputs: [HardSigmoid_y0]
- op: HardSwish
  inputs: [HardSwish_x0]
  outputs: [HardSwish_y0]
- op: Identity
  inputs: [Identity_x0]
  outputs: [Identity_y0]
- op: LeakyRelu
  inputs: [LeakyRelu_x0]
  outputs: [LeakyRelu_y0]
- op: Mish
  inputs: [Mish_x0]
  outputs: [Mish_y0]
- op: Neg
  inputs: [Neg_x0]
  outputs: [Neg_y0]
- op: Relu
  inputs: [Relu_x0]
  outputs: [Relu_y0]
- op: Round
  inputs: [Round_x0]
  outputs: [Round_y0]
- op: Selu
  inputs: [Selu_x0]
  outputs: [Selu_y0]
- op: Sigmoid
  inputs: [Sigmoid_x0]
  outputs: [Sigmoid_y0]
- op: Sign
  inputs: [Sign_x0]
  outputs: [Sign_y0]
- op: Sin
  inputs: [Sin_x0]
  outputs: [Sin_y0]
- op: Softplus
  inputs: [Softplus_x0]
  outputs: [Softplus_y0]
- op: Softsign
  inputs: [Softsign_x0]
  outputs: [Softsign_y0]
- op: Swish
  inputs: [Swish_x0]
  outputs: [Swish_y0]
- op: Tanh
  inputs: [Tanh_x0]
  outputs: [Tanh_y0]
- op: ThresholdedRelu
  inputs: [ThresholdedRelu_x0]
  outputs: [ThresholdedRelu_y0]
- op: Flatten
  inputs: [Flatten_x0]
  outputs: [Flatten_y0]
- op: Transpose
  inputs: [Transpose_x0]
  outputs: [Transpose_y0]
- op: Shape
  inputs: [Shape_x0]
  outputs: [Shape_y0]
- op: Softmax
  inputs: [Softmax_x0]
  outputs: [Softmax_y0]
- op: LogSoftmax
  inputs: [LogSoftmax_x0]
  outputs: [LogSoftmax_y0]
- op: L2Normalize
  inputs: [L2Normalize_x0]
  outputs: [L2Normalize_y0]
- op: ArgMax
  inputs: [ArgMax_x0]
  outputs: [ArgMax_y0]
- op: ArgMin
  inputs: [ArgMin_x0]
  outputs: [ArgMin_y0]
- op: IsInf
  inputs: [IsInf_x0]
  outputs: [IsInf_y0]
- op: IsNaN
  inputs: [IsNaN_x0]
  outputs: [IsNaN_y0]
- op: Trilu
  inputs: [Trilu_x0]
  outputs: [Trilu_y0]
- op: GlobalAveragePool
  inputs: [GlobalAveragePool_x0]
  outputs: [GlobalAveragePool_y0]
- op: GlobalMaxPool
  inputs: [GlobalMaxPool_x0]
  outputs: [GlobalMaxPool_y0]
- op: Log
  inputs: [Log_x0]
  outputs: [Log_y0]
- op: Sqrt
  inputs: [Sqrt_x0]
  outputs: [Sqrt_y0]
- op: Reciprocal
  inputs: [Reciprocal_x0]
  outputs: [Reciprocal_y0]
- op: Tan
  inputs: [Tan_x0]
  outputs: [Tan_y0]
- op: Add
  inputs: [Add_x0, Add_x1]
  outputs: [Add_y0]
- op: Sub
  inputs: [Sub_x0, Sub_x1]
  outputs: [Sub_y0]
- op: Mul
  inputs: [Mul_x0, Mul_x1]
  outputs: [Mul_y0]
- op: Max
  inputs: [Max_x0, Max_x1]
  outputs: [Max_y0]
- op: Min
  inputs: [Min_x0, Min_x1]
  outputs: [Min_y0]
- op: Sum
  inputs: [Sum_x0, Sum_x1]
  outputs: [Sum_y0]
- op: PRelu
  inputs: [PRelu_x0, PRelu_x1]
  outputs: [PRelu_y0]
- op: Equal
  inputs: [Equal_x0, Equal_x1]
  outputs: [Equal_y0]
- op: Greater
  inputs: [Greater_x0, Greater_x1]
  outputs: [Greater_y0]
- op: GreaterOrEqual
  inputs: [GreaterOrEqual_x0, GreaterOrEqual_x1]
  outputs: [GreaterOrEqual_y0]
- op: Less
  inputs: [Less_x0, Less_x1]
  outputs: [Less_y0]
- op: LessOrEqual
  inputs: [LessOrEqual_x0, LessOrEqual_x1]
  outputs: [LessOrEqual_y0]
- op: And
  inputs: [And_x0, And_x1]
  outputs: [And_y0]
- op: Or
  inputs: [Or_x0, Or_x1]
  outputs: [Or_y0]
- op: Xor
  inputs: [Xor_x0, Xor_x1]
  outputs: [Xor_y0]
- op: ReduceL1
  inputs: [ReduceL1_x0, constant]
  outputs: [ReduceL1_y0]
- op: ReduceL2
  inputs: [ReduceL2_x0, constant_2]
  outputs: [ReduceL2_y0]
- op: ReduceLogSum
  inputs: [ReduceLogSum_x0, constant_3]
  outputs: [ReduceLogSum_y0]
- op: ReduceLogSumExp
  inputs: [ReduceLogSumExp_x0, constant_4]
  outputs: [ReduceLogSumExp_y0]
- op: ReduceMax
  inputs: [ReduceMax_x0, constant_5]
  outputs: [ReduceMax_y0]
- op: ReduceMean
  inputs: [ReduceMean_x0, constant_6]
  outputs: [ReduceMean_y0]
- op: ReduceMin
  inputs: [ReduceMin_x0, constant_7]
  outputs: [ReduceMin_y0]
- op: ReduceProd
  inputs: [ReduceProd_x0, constant_8]
  outputs: [ReduceProd_y0]
- op: ReduceSum
  inputs: [ReduceSum_x0, constant_9]
  outputs: [ReduceSum_y0]
- op: ReduceSumSquare
  inputs: [ReduceSumSquare_x0, constant_10]
  outputs: [ReduceSumSquare_y0]
- op: Not
  inputs: [Not_x0]
  outputs: [Not_y0]
- op: Div
  inputs: [Div_x0, Div_x1]
  outputs: [Div_y0]
- op: Pow
  inputs: [Pow_x0, Pow_x1]
  outputs: [Pow_y0]
- op: Mod
  inputs: [Mod_x0, constant_11]
  outputs: [Mod_y0]
- op: Where
  inputs: [Where_x0, Where_x1, Where_x2]
  outputs: [Where_y0]
- op: Clip
  inputs: [Clip_x0, constant_12, constant_13]
  outputs: [Clip_y0]
- op: Cast
  inputs: [Cast_x0]
  outputs: [Cast_y0]
  attrs: {to: float32}
- op: QuantizeLinear
  inputs: [QuantizeLinear_x0, constant_14, constant_15]
  outputs: [QuantizeLinear_y0]
- op: DequantizeLinear
  inputs: [DequantizeLinear_x0, constant_16, constant_17]
  outputs: [DequantizeLinear_y0]
- op: CumSum
  inputs: [CumSum_x0, constant_18]
  outputs: [CumSum_y0]
- op: Concat
  inputs: [Concat_x0, Concat_x1]
  outputs: [Concat_y0]
  attrs: {axis: 0}
- op: Pad
  inputs: [Pad_x0, constant_19]
  outputs: [Pad_y0]
- op: Reshape
  inputs: [Reshape_x0, constant_20]
  outputs: [Reshape_y0]
- op: Squeeze
  inputs: [Squeeze_x0, constant_21]
  outputs: [Squeeze_y0]
- op: Unsqueeze
  inputs: [Unsqueeze_x0, constant_22]
  outputs: [Unsqueeze_y0]
- op: DepthToSpace
  inputs: [DepthToSpace_x0]
  outputs: [DepthToSpace_y0]
  attrs: {blocksize: 2}
- op: SpaceToDepth
  inputs: [SpaceToDepth_x0]
  outputs: [SpaceToDepth_y0]
  attrs: {blocksize: 2}
- op: Slice
  inputs: [Slice_x0, constant_23, constant_24, constant_25, constant_26]
  outputs: [Slice_y0]
- op: Split
  inputs: [Split_x0, constant_27]
  outputs: [Split_y0, Split_y1]
  attrs: {axis: 1}
- op: Tile
  inputs: [Tile_x0, constant_28]
  outputs: [Tile_y0]
- op: Expand
  inputs: [Expand_x0, constant_29]
  outputs: [Expand_y0]
- op: Gather
  inputs: [Gather_x0, Gather_x1]
  outputs: [Gather_y0]
  attrs: {axis: 1}
- op: GatherElements
  inputs: [GatherElements_x0, GatherElements_x1]
  outputs: [GatherElements_y0]
- op: GatherND
  inputs: [GatherND_x0, GatherND_x1]
  outputs: [GatherND_y0]
- op: ScatterElements
  inputs: [ScatterElements_x0, ScatterElements_x1, ScatterElements_x2]
  outputs: [ScatterElements_y0]
- op: ScatterND
  inputs: [ScatterND_x0, ScatterND_x1, ScatterND_x2]
  outputs: [ScatterND_y0]
- op: TopK
  inputs: [TopK_x0, constant_30]
  outputs: [TopK_y0, TopK_y1]
- op: NonZero
  inputs: [NonZero_x0]
  outputs: [NonZero_y0]
- op: ConstantOfShape
  inputs: [ConstantOfShape_x0, constant_31]
  outputs: [ConstantOfShape_y0]
- op: Range
  inputs: [Range_x0, Range_x1, Range_x2]
  outputs: [Range_y0]
- op: If
  inputs: [If_x0, If_x1]
  outputs: [If_y0]
  attrs:
    then_branch:
      inputs:
        x: {shape: [9, 19]}
      nodes:
      - op: Relu
        inputs: [x]
        outputs: [y]
      outputs: [y]
    else_branch:
      inputs:
        x: {shape: [9, 19]}
      nodes:
      - op: Neg
        inputs: [x]
        outputs: [y]
      outputs: [y]
- op: Conv
  inputs: [Conv_x0, constant_32, constant_33]
  outputs: [Conv_y0]
- op: ConvTranspose
  inputs: [ConvTranspose_x0, constant_34]
  outputs: [ConvTranspose_y0]
  attrs: {strides: [2, 2], pads: [1, 1, 1, 1]}
- op: MaxPool
  inputs: [MaxPool_x0]
  outputs: [MaxPool_y0]
  attrs: {strides: [2, 2], kernel_shape: [2, 2], ceil_mode: true}
- op: AveragePool
  inputs: [AveragePool_x0]
  outputs: [AveragePool_y0]
  attrs: {pads: [1, 1, 1, 1], kernel_shape: [3, 3]}
- op: BatchNormalization
  inputs: [BatchNormalization_x0, constant_33, constant_33, constant_33, constant_35]
  outputs: [BatchNormalization_y0]
- op: InstanceNormalization
  inputs: [InstanceNormalization_x0, constant_33, constant_33]
  outputs: [InstanceNormalization_y0]
- op: LayerNormalization
  inputs: [LayerNormalization_x0, constant_36, constant_37]
  outputs: [LayerNormalization_y0]
- op: LRN
  inputs: [LRN_x0]
  outputs: [LRN_y0]
  attrs: {size: 5}
- op: Gemm
  inputs: [Gemm_x0, constant_38, constant_33]
  outputs: [Gemm_y0]
  attrs: {transB: true}
- op: MatMul
  inputs: [MatMul_x0, MatMul_x1]
  outputs: [MatMul_y0]
- op: Einsum
  inputs: [Einsum_x0, Einsum_x1]
  outputs: [Einsum_y0]
  attrs: {equation: 'ik,jk->ij'}
- op: Resize
  inputs: [Resize_x0, null, constant_39]
  outputs: [Resize_y0]
- op: GridSample
  inputs: [GridSample_x0, GridSample_x1]
  outputs: [GridSample_y0]
- op: PreparePicture
  inputs: [PreparePicture_x0]
  outputs: [PreparePicture_y0]
  attrs: {size: [19, 19], resize: letterbox, mean: [9.0], scale: [0.0009765625]}
- op: PriorBox
  inputs: [PriorBox_x0]
  outputs: [PriorBox_y0]
  attrs: {image_size: [88, 104], min_sizes: [20.0], aspect_ratios: [2.0]}
- op: PriorBoxClustered
  inputs: [PriorBoxClustered_x0]
  outputs: [PriorBoxClustered_y0]
  attrs: {image_size: [88, 104], widths: [9.0, 20.0], heights: [14.0, 7.0]}
- op: ComputeAllAnchors
  inputs: [ComputeAllAnchors_x0]
  outputs: [ComputeAllAnchors_y0]
  attrs: {feat_width: 5, feat_height: 3}
- op: Proposal
  inputs: [Proposal_x0, Proposal_x1, Proposal_x2]
  outputs: [Proposal_y0, Proposal_y1, Proposal_y2]
  attrs: {post_nms_topn: 20}
- op: GenerateProposals
  inputs: [GenerateProposals_x0, GenerateProposals_x1, GenerateProposals_x2, GenerateProposals_x3]
  outputs: [GenerateProposals_y0, GenerateProposals_y1, GenerateProposals_y2]
  attrs: {post_nms_topn: 20}
- op: CollectProposals
  inputs: [CollectProposals_x0, CollectProposals_x1, CollectProposals_x2, CollectProposals_x3, CollectProposals_x4, CollectProposals_x5]
  outputs: [CollectProposals_y0, CollectProposals_y1, CollectProposals_y2]
  attrs: {keep_top_k: 5}
- op: BoxClip
  inputs: [BoxClip_x0, BoxClip_x1, BoxClip_x2]
  outputs: [BoxClip_y0]
- op: BoxDecode
  inputs: [BoxDecode_x0, BoxDecode_x1]
  outputs: [BoxDecode_y0]
  attrs: {weights: [10.0, 10.0, 5.0, 5.0]}
- op: RoIAlign
  inputs: [RoIAlign_x0, RoIAlign_x1]
  outputs: [RoIAlign_y0]
  attrs: {output_size: [3, 2], spatial_scale: 0.125}
- op: RoIPool
  inputs: [RoIPool_x0, RoIPool_x1]
  outputs: [RoIPool_y0]
  attrs: {output_size: [3, 2], spatial_scale: 0.125}
- op: PSROIPooling
  inputs: [PSROIPooling_x0, PSROIPooling_x1]
  outputs: [PSROIPooling_y0]
  attrs: {group_size: 3, spatial_scale: 0.125}
- op: MultiScaleRoIAlign
  inputs: [MultiScaleRoIAlign_x0, MultiScaleRoIAlign_x1, MultiScaleRoIAlign_x2]
  outputs: [MultiScaleRoIAlign_y0]
  attrs: {output_size: [2, 2], scales: [0.125, 0.0625], canonical_scale: 20.0}
- op: DetectionOutput
  inputs: [DetectionOutput_x0, DetectionOutput_x1, DetectionOutput_x2]
  outputs: [DetectionOutput_y0, DetectionOutput_y1]
  attrs: {score_threshold: 0.3, iou_threshold: 0.3, num_classes: 3}
- op: NonMaxSuppression
  inputs: [NonMaxSuppression_x0, NonMaxSuppression_x1]
  outputs: [NonMaxSuppression_y0, NonMaxSuppression_y1]
  attrs: {max_output_boxes_per_class: 9, iou_threshold: 0.3, score_threshold: 0.3}
- op: NMSRotated
  inputs: [NMSRotated_x0, NMSRotated_x1]
  outputs: [NMSRotated_y0, NMSRotated_y1]
  attrs: {max_output_boxes_per_class: 9, iou_threshold: 0.3, score_threshold: 0.3}
- op: MulticlassNMS
  inputs: [MulticlassNMS_x0, MulticlassNMS_x1, MulticlassNMS_x2]
  outputs: [MulticlassNMS_y0, MulticlassNMS_y1, MulticlassNMS_y2]
  attrs: {score_threshold: 0.3, iou_threshold: 0.3}
- op: YoloDecode
  inputs: [YoloDecode_x0]
  outputs: [YoloDecode_y0, YoloDecode_y1, YoloDecode_y2, YoloDecode_y3]
  attrs: {scores: logits, score_threshold: 0.3, strides: [8], anchors: [9.0, 9.0, 20.0, 30.0]}
- op: YoloxDecode
  inputs: [YoloxDecode_x0]
  outputs: [YoloxDecode_y0, YoloxDecode_y1, YoloxDecode_y2, YoloxDecode_y3]
  attrs: {scores: logits, score_threshold: 0.3, strides: [8]}
- op: DistanceDecode
  inputs: [DistanceDecode_x0]
  outputs: [DistanceDecode_y0, DistanceDecode_y1, DistanceDecode_y2, DistanceDecode_y3]
  attrs: {scores: logits, score_threshold: 0.3, scales: [0.05], zero_points: [9], strides: [8], bins: 4}
- op: SsdDecode
  inputs: [SsdDecode_x0]
  outputs: [SsdDecode_y0, SsdDecode_y1, SsdDecode_y2, SsdDecode_y3]
  attrs: {scores: logits, score_threshold: 0.3, contents: [box+classes], strides: [8], anchors: [9.0, 9.0, 20.0, 30.0]}
- op: PlainDecode
  inputs: [PlainDecode_x0]
  outputs: [PlainDecode_y0, PlainDecode_y1, PlainDecode_y2, PlainDecode_y3]
  attrs: {scores: logits, score_threshold: 0.3, layout: NHWC}
outputs: [Abs_y0, Atan_y0, Ceil_y0, Celu_y0, Cos_y0, Elu_y0, Erf_y0, Exp_y0, Floor_y0, Gelu_y0, HardSigmoid_y0, HardSwish_y0,
  Identity_y0, LeakyRelu_y0, Mish_y0, Neg_y0, Relu_y0, Round_y0, Selu_y0, Sigmoid_y0, Sign_y0, Sin_y0, Softplus_y0, Softsign_y0,
  Swish_y0, Tanh_y0, ThresholdedRelu_y0, Flatten_y0, Transpose_y0, Shape_y0, Softmax_y0, LogSoftmax_y0, L2Normalize_y0, ArgMax_y0,
  ArgMin_y0, IsInf_y0, IsNaN_y0, Trilu_y0, GlobalAveragePool_y0, GlobalMaxPool_y0, Log_y0, Sqrt_y0, Reciprocal_y0, Tan_y0,
  Add_y0, Sub_y0, Mul_y0, Max_y0, Min_y0, Sum_y0, PRelu_y0, Equal_y0, Greater_y0, GreaterOrEqual_y0, Less_y0, LessOrEqual_y0,
  And_y0, Or_y0, Xor_y0, ReduceL1_y0, ReduceL2_y0, ReduceLogSum_y0, ReduceLogSumExp_y0, ReduceMax_y0, ReduceMean_y0, ReduceMin_y0,
  ReduceProd_y0, ReduceSum_y0, ReduceSumSquare_y0, Not_y0, Div_y0, Pow_y0, Mod_y0, Where_y0, Clip_y0, Cast_y0, QuantizeLinear_y0,
  DequantizeLinear_y0, CumSum_y0, Concat_y0, Pad_y0, Reshape_y0, Squeeze_y0, Unsqueeze_y0, DepthToSpace_y0, SpaceToDepth_y0,
  Slice_y0, Split_y0, Split_y1, Tile_y0, Expand_y0, Gather_y0, GatherElements_y0, GatherND_y0, ScatterElements_y0, ScatterND_y0,
  TopK_y0, TopK_y1, NonZero_y0, ConstantOfShape_y0, Range_y0, If_y0, Conv_y0, ConvTranspose_y0, MaxPool_y0, AveragePool_y0,
  BatchNormalization_y0, InstanceNormalization_y0, LayerNormalization_y0, LRN_y0, Gemm_y0, MatMul_y0, Einsum_y0, Resize_y0,
  GridSample_y0, PreparePicture_y0, PriorBox_y0, PriorBoxClustered_y0, ComputeAllAnchors_y0, Proposal_y0, Proposal_y1, Proposal_y2,
  GenerateProposals_y0, GenerateProposals_y1, GenerateProposals_y2, CollectProposals_y0, CollectProposals_y1, CollectProposals_y2,
  BoxClip_y0, BoxDecode_y0, RoIAlign_y0, RoIPool_y0, PSROIPooling_y0, MultiScaleRoIAlign_y0, DetectionOutput_y0, DetectionOutput_y1,
  NonMaxSuppression_y0, NonMaxSuppression_y1, NMSRotated_y0, NMSRotated_y1, MulticlassNMS_y0, MulticlassNMS_y1, MulticlassNMS_y2,
  YoloDecode_y0, YoloDecode_y1, YoloDecode_y2, YoloDecode_y3, YoloxDecode_y0, YoloxDecode_y1, YoloxDecode_y2, YoloxDecode_y3,
  DistanceDecode_y0, DistanceDecode_y1, DistanceDecode_y2, DistanceDecode_y3, SsdDecode_y0, SsdDecode_y1, SsdDecode_y2, SsdDecode_y3,
  PlainDecode_y0, PlainDecode_y1, PlainDecode_y2, PlainDecode_y3]
