"""The ops. Network layers take ONNX's names and current meaning."""

from graphrt.ops.boxes import BoxClip
from graphrt.ops.convolution import AveragePool, Conv, GlobalAveragePool, GlobalMaxPool, MaxPool
from graphrt.ops.elementwise import Add, Div, LeakyRelu, Max, Min, Mul, Relu, Sigmoid, Sub
from graphrt.ops.normalization import BatchNormalization, L2Normalize, Softmax
from graphrt.ops.priors import ComputeAllAnchors, PriorBox, PriorBoxClustered
from graphrt.ops.proposals import GenerateProposals, Proposal
from graphrt.ops.shapes import Concat, Flatten, Identity, Reshape, Transpose
from graphrt.ops.suppression import DetectionOutput

__all__ = [
    "Add",
    "AveragePool",
    "BatchNormalization",
    "BoxClip",
    "ComputeAllAnchors",
    "Concat",
    "Conv",
    "DetectionOutput",
    "Div",
    "Flatten",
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
    "PriorBox",
    "PriorBoxClustered",
    "Proposal",
    "Relu",
    "Reshape",
    "Sigmoid",
    "Softmax",
    "Sub",
    "Transpose",
]
