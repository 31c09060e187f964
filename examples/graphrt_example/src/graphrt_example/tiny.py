import numpy as np

from graphrt import ops
from graphrt.backend import Backend, from_numpy


def relu(op: ops.Relu, x: np.ndarray) -> np.ndarray:  # The op with its attributes, then the input arrays.
    return x.clip(min=0)


backend = Backend("tiny", functions={ops.Relu: from_numpy(relu)})
