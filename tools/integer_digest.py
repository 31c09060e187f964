"""Prints a digest of what a seeded network of every integer kernel gives. It must be the same on every CPU."""

import hashlib

import numpy as np

import graphrt
from graphrt import Constant, Tensor, ops
from graphrt_numba.integer_simd import HAS_EXACT_QUADS, HAS_SATURATING_QUADS
from graphrt_numba.native import cpu


def _network(rng: np.random.Generator) -> graphrt.Graph:
    outputs = {}

    def quantized(x: Tensor, scale: float) -> Tensor:
        zero_point = Constant(rng.integers(60, 120), rng.choice(["int8", "uint8"]))
        levels = outputs[f"y{len(outputs)}"] = ops.QuantizeLinear()(x, scale, zero_point)
        return ops.DequantizeLinear()(levels, scale, zero_point)

    def weights(*shape: int, largest: int = 127, zero_point: int = 0) -> Tensor:
        whole = Constant(rng.integers(-largest, largest + 1, shape), "int8")
        return ops.DequantizeLinear()(whole, 2 / largest / np.prod(shape[1:]) ** 0.5, Constant(zero_point, "int8"))

    def conv(x: Tensor, filters: int, side: int, groups: int = 1, **options: int) -> Tensor:
        its_weights = weights(filters, x.sizes[1] // groups, side, side, **options)
        return ops.Conv(pads=[side // 2] * 4, group=groups)(x, its_weights, rng.normal(size=filters))

    x = quantized(graphrt.Input("x", [2, 3, 21, 35]), 0.03)
    x = quantized(ops.Relu()(conv(x, 24, 3)), 0.04)
    skip = x
    x = quantized(conv(x, 24, 3, groups=24), 0.05)
    x = quantized(ops.Swish()(x), 0.03)
    x = quantized(conv(x, 24, 1, largest=64), 0.05)
    x = quantized(conv(x, 24, 3), 0.07)
    x = quantized(ops.Add()(x, skip), 0.07)
    x = quantized(ops.MaxPool(kernel_shape=[3, 3], strides=[2, 2])(x), 0.06)
    x = quantized(conv(x, 24, 3, zero_point=9), 0.2)
    mean = quantized(ops.GlobalAveragePool()(x), 0.1)
    x = quantized(ops.Mul()(x, mean), 0.9)
    quantized(ops.MatMul()(x, weights(17, 10)), 1.7)
    for largest in (32, 64, 127):
        zero_points = Constant(rng.integers(0, 256, 24), "uint8")
        rounded = ops.QuantizeLinear()(ops.Mul()(x, x), rng.uniform(0.5, 2, 24), zero_points)
        levels = ops.DequantizeLinear()(rounded, 0.1, Constant(100, "uint8"))
        outputs[f"y{len(outputs)}"] = conv(levels, 21, 1, largest=largest)
    return graphrt.Graph(outputs)


def main() -> None:
    rng = np.random.default_rng(0)
    graph = _network(rng)
    inputs = {"x": rng.uniform(-2, 2, (2, 3, 21, 35))}
    digests = set()
    for threads in (1, 2):
        outputs = graphrt.compile(graph, threads=threads, fallback=False).run(inputs)
        digests.add(hashlib.sha256(b"".join(y.tobytes() for y in outputs.values())).hexdigest()[:16])
    quads = "exact" if HAS_EXACT_QUADS else "saturating" if HAS_SATURATING_QUADS else "no"
    print(f"{cpu.LANES} lanes, {cpu.INTEGER_BITS}-bit integers, {quads} quads: {'/'.join(sorted(digests))}")


if __name__ == "__main__":
    main()
