"""The ops. Network layers take ONNX's names and current meaning."""

from graphrt.ops.boxes import BoxClip, BoxDecode
from graphrt.ops.convolution import AveragePool, Conv, GlobalAveragePool, GlobalMaxPool, MaxPool
from graphrt.ops.elementwise import Add, Div, LeakyRelu, Max, Min, Mul, Relu, Sigmoid, Sub
from graphrt.ops.matrices import Gemm
from graphrt.ops.normalization import BatchNormalization, L2Normalize, Softmax
from graphrt.ops.priors import ComputeAllAnchors, PriorBox, PriorBoxClustered
from graphrt.ops.proposals import CollectProposals, GenerateProposals, Proposal
from graphrt.ops.rois import MultiScaleRoIAlign, PSROIPooling, RoIAlign, RoIPool
from graphrt.ops.shapes import Concat, Flatten, Identity, Reshape, Transpose
from graphrt.ops.suppression import DetectionOutput, MulticlassNMS, NMSRotated, NonMaxSuppression

__all__ = [
    "Add",
    "AveragePool",
    "BatchNormalization",
    "BoxClip",
    "BoxDecode",
    "CollectProposals",
    "ComputeAllAnchors",
    "Concat",
    "Conv",
    "DetectionOutput",
    "Div",
    "Flatten",
    "Gemm",
    "GenerateProposals",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "Identity",
    "L2Normalize",
    "LeakyRelu",
    "Max",
    "MaxPool",
    "Min",
    "Mul",
    "MultiScaleRoIAlign",
    "MulticlassNMS",
    "NMSRotated",
    "NonMaxSuppression",
    "PSROIPooling",
    "PriorBox",
    "PriorBoxClustered",
    "Proposal",
    "Relu",
    "Reshape",
    "RoIAlign",
    "RoIPool",
    "Sigmoid",
    "Softmax",
    "Sub",
    "Transpose",
]
