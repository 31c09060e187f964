"""Random ONNX graphs, rich in what the Numba backend's passes look for, run there and compared with onnxruntime.

    GRAPHRT_LANES=8 python tools/random_graphs.py FIRST_SEED COUNT [--threads 1,2,5] [--seconds S] [--save DIR]

The checks, the command line and the general blocks are those of `tools/random_graphs.py` in the shared folder
(`GRAPHRT_SHARED`, or `../shared`). This file adds blocks. `--only NAME,NAME` builds graphs of just those.

A new block is a method of `Builder` under `@block`. It takes a map and gives one, or None if it does not suit that map.
It passes the maps in its middle through `expose`, so that a pass also meets cases that it must decline.
"""

import argparse
import os
import sys
from pathlib import Path
from types import ModuleType

_SHARED = Path(os.environ.get("GRAPHRT_SHARED", Path(__file__).resolve().parents[2] / "shared"))
_WIDTHS = 8, 12, 16, 17, 24, 29, 32, 40, 48, 58, 64
_BLOCKS = {}


def _import_general():
    path = _SHARED / "tools/random_graphs.py"
    if not path.exists():
        sys.exit(f"cannot find {path}: set GRAPHRT_SHARED")
    module = ModuleType("general_random_graphs")
    exec(compile(path.read_text(), path, "exec"), vars(module))  # An import would leave bytecode in that folder.
    return module


general = _import_general()


def block(method):
    _BLOCKS[method.__name__] = method
    return method


class Builder(general.Builder):
    only = ()

    def __init__(self, seed):
        super().__init__(seed)
        self.exposure = self.pick(0, 0, 0.05, 0.2)  # Half of the graphs keep their patterns whole.

    def pick(self, *options):
        # `build` has its list of blocks in a local variable, so ours join in when it draws from that.
        is_drawing_a_block = self.attention in options
        if is_drawing_a_block and (self.only or self.chance(0.5)):
            return getattr(self, super().pick(*self.only or _BLOCKS))
        return super().pick(*options)

    # What blocks are made of.

    def expose(self, x):
        """The same map, which now and then is also an output of the graph or has another reader."""
        if x and self.chance(self.exposure):
            reader = self.pick(lambda y: y, self.activation, lambda y: self.same_conv(y, self.pick(*_WIDTHS)))
            self.outputs.append(reader(x).name)
        return x

    def sized(self, x, least, most):
        """This map if its sides are in that range. If not, it ends here, and a new input takes its place."""
        if least <= min(x.h, x.w) and max(x.h, x.w) <= most:
            return x
        self.outputs.append(x.name)
        return self.input(self.pick(3, 8, 16), self.between(least, most), self.between(least, most))

    def usual_activation(self, x):
        kind = self.between(0, 4)
        if kind == 0:
            return self.like(x, "Relu", x)
        if kind == 1:
            return self.like(x, "Mul", x, self.node("Sigmoid", x))
        if kind == 2:
            return self.like(x, "Mul", x, self.node("HardSigmoid", x, alpha=1 / 6))
        return self.activation(x) if kind == 3 else x

    def layer(self, x, filters, k=1, stride=1, group=1):
        """A convolution and its activation. At stride 2 the pads may be lopsided, as TensorFlow's are."""
        pads = [k // 2] * 4
        if stride > 1 and min(x.h, x.w) >= k and self.chance(0.4):
            pads = [self.between(0, k // 2) for _ in pads]
        y = self.convolve(x, filters, (k, k), (stride, stride), pads, group=group)
        return self.expose(self.usual_activation(self.expose(y)))

    def depthwise(self, x, stride=1):
        return self.layer(x, x.c, self.pick(3, 3, 5), stride, group=x.c)

    def any_layer(self, x, filters):
        """Each kind has a kernel, and so an epilogue, of its own."""
        kind = self.between(0, 3)
        if kind == 0:
            return self.layer(x, filters, 3)
        if kind == 1:
            return self.depthwise(self.layer(x, filters))
        return self.layer(self.depthwise(x) if kind == 2 else x, filters)

    def add(self, x, y):
        return self.expose(self.like(x, "Add", *[x, y][:: self.pick(1, -1)]))

    def two_parts(self, x, first, form):
        """Its first channels and the rest, or in the form "gather" its even channels and the odd."""
        sizes = [first, x.c - first]
        if form == "split":
            names = self.split(x, self.axis(1), sizes)
        elif form == "slice":
            ranges = (0, first), (first, self.pick(x.c, general.END))
            names = [self.node("Slice", x, self.ints(start), self.ints(stop), self.ints(1)) for start, stop in ranges]
        else:
            indices = range(0, x.c, 2), range(1, x.c, 2)
            names = [self.node("Gather", x, self.ints(*each), axis=1) for each in indices]
            sizes = [len(each) for each in indices]
        return [self.expose(self.keep(name, c, x.h, x.w)) for name, c in zip(names, sizes)]

    def even_and_odd(self, x):
        """As ShuffleNet's exports for ncnn have it: pairs of channels, with the place in the pair as the first axis."""
        pairs = self.node("Reshape", x, self.ints(-1, 2, x.h * x.w))
        places = self.node("Reshape", self.node("Transpose", pairs, perm=[1, 0, 2]), self.ints(2, -1, x.c // 2, *x[2:]))
        names = [self.node("Gather", places, self.constant(place, "int64"), axis=0) for place in (0, 1)]
        return [self.expose(self.keep(name, x.c // 2, x.h, x.w)) for name in names]

    # Blocks.

    @block
    def wide_stride_two(self, x):
        """Wide and large enough for Winograd."""
        x = self.layer(self.sized(x, 21, 70), self.pick(16, 24, 32, 33, 48, 64, 72))
        pads = self.pick([1, 1, 1, 1], [1, 1, 1, 1], [0, 0, 1, 1], [self.between(0, 2) for _ in range(4)])
        y = self.convolve(x, self.pick(16, 31, 32, 48, 64, 80, 128), (3, 3), (2, 2), pads)
        return self.finish(self.expose(y))

    @block
    def inverted_residual(self, x):
        """Expand, depthwise and project, on a map too large for the cache."""
        x = self.layer(self.sized(x, 40, 100), self.pick(8, 12, 16, 17, 24))
        for _ in range(self.between(1, 2)):
            y = self.depthwise(self.layer(x, x.c * self.pick(2, 3, 4, 6)), self.pick(1, 1, 2))
            y = self.expose(self.same_conv(y, self.pick(x.c, x.c, self.pick(*_WIDTHS[:5])), 1))
            x = self.add(x, y) if y[1:] == x[1:] and self.chance(0.8) else y
        return x

    @block
    def separable_layers(self, x):
        """Depthwise layers, 1x1 layers and pools, on a map large enough for all of them to take turns on its rows."""
        x = self.layer(self.sized(x, 90, 110), self.pick(116, 128))
        for _ in range(self.between(1, 2)):
            x = self.expose(self.layer(x, x.c, self.pick(3, 5, 7), self.pick(1, 1, 2), group=x.c))
            if self.chance(0.3):
                pooled = self.node(self.pick("MaxPool", "AveragePool"), x, kernel_shape=[2, 2], strides=[2, 2])
                x = self.keep(pooled, x.c, x.h // 2, x.w // 2)
            x = self.layer(x, self.pick(24, 116, 128))
        return self.sized(x, 4, 24)  # Other blocks would be slow on so large a map.

    @block
    def shuffle_units(self, x):
        """A stage of ShuffleNet v2."""
        half = self.pick(3, 8, 12, 13, 24, 29, 58)
        form = self.pick("split", "slice", "gather", "pairs")
        if self.chance(0.5):
            branches = x, self.layer(x, half)
            depthwise = [self.convolve(y, y.c, (3, 3), (2, 2), (1, 1, 1, 1), group=y.c) for y in branches]
            x = self.join([self.layer(y, half) for y in depthwise])
        else:
            x = self.layer(x, 2 * half)
        for _ in range(self.between(1, 4)):
            if form in ("split", "slice"):
                x = self.expose(self.shuffle_halves(x))
            kept, changed = self.even_and_odd(x) if form == "pairs" else self.two_parts(x, half, form)
            changed = self.layer(self.depthwise(self.layer(changed, half)), half)
            x = self.expose(self.join([kept, changed]))
        return self.shuffle_halves(x) if self.chance(0.5) else x

    def shuffle_halves(self, x):
        y = self.node("Transpose", self.reshape(x, 2, x.c // 2, x.h, x.w), perm=[0, 2, 1, 3, 4])
        return self.keep(self.reshape(y, *x[1:]), *x[1:])

    @block
    def split_and_bottlenecks(self, x):
        """C2f and C3k2: both parts of a layer, and each bottleneck after the second, are joined."""
        first = self.pick(*_WIDTHS[:8])
        x = self.layer(x, first + self.pick(first, first, self.pick(*_WIDTHS[:8])))
        parts = self.two_parts(x, first, self.pick("split", "split", "slice"))
        for _ in range(self.between(1, 3)):
            last = parts[-1]
            y = self.layer(self.layer(last, self.pick(last.c, last.c // 2), 3), last.c, 3)
            parts.append(self.add(last, y) if self.chance(0.6) else y)
        return self.layer(self.expose(self.join(parts)), self.pick(*_WIDTHS))

    @block
    def aggregation(self, x):
        """HGNet, VoVNet and ELAN: a map and a chain of layers of other widths are joined."""
        parts = [x]
        for _ in range(self.between(1, 4)):
            parts.append(self.any_layer(parts[-1], self.pick(5, *_WIDTHS)))
        joined = self.expose(self.join(parts[:: self.pick(1, -1)]))
        return self.layer(joined, self.pick(*_WIDTHS), self.pick(1, 1, 1, 3))

    @block
    def padded_mean(self, x):
        """A mean that counts its padding, as old PyTorch exports it."""
        x = self.layer(x, self.pick(*_WIDTHS))
        padded = self.expose(self.keep(self.node("Pad", x, self.ints(0, 0, 1, 1, 0, 0, 1, 1)), x.c, x.h + 2, x.w + 2))
        stride = self.pick(1, 2)
        y = self.node("AveragePool", padded, kernel_shape=[3, 3], strides=[stride] * 2)
        return self.keep(y, x.c, (x.h - 1) // stride + 1, (x.w - 1) // stride + 1)

    @block
    def top_down(self, x):
        """A feature pyramid's step: a coarse map is enlarged and joined with a fine one."""
        fine = self.layer(self.sized(x, 2, 40), self.pick(*_WIDTHS))
        factors = [next((factor for factor in (self.pick(2, 2, 4), 3) if n % factor == 0), 1) for n in fine[2:]]
        coarse = self.finish(self.convolve(fine, self.pick(fine.c, self.pick(*_WIDTHS)), factors, factors))
        roi = self.constant([]) if self.opset < 13 else ""
        nearest = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        enlarged = self.node("Resize", self.expose(coarse), roi, self.constant([1, 1, *factors]), **nearest)
        enlarged = self.expose(self.keep(enlarged, coarse.c, fine.h, fine.w))
        joined = self.expose(self.join([enlarged, fine][:: self.pick(1, -1)]))
        readers = [self.layer(joined, self.pick(*_WIDTHS)) for _ in range(self.pick(1, 1, 2))]
        return self.join(readers) if len(readers) > 1 else readers[0]

    @block
    def affine_after_activation(self, x):
        """PP-LCNet v3 and HGNet v2. A padded layer may follow, whose zeros must not be shifted."""
        for _ in range(self.between(1, 3)):
            x = self.any_layer(x, self.pick(*_WIDTHS))
            for op in self.pick(("Mul", "Add"), ("Mul", "Add"), ("Add", "Mul"), ("Mul",), ("Add",)):
                value = self.normal(*self.pick((1,), (1,), (x.c, 1, 1), (1, x.c, 1, 1)))
                x = self.expose(self.like(x, op, *[x, value][:: self.pick(1, -1)]))
        return x

    @block
    def residual_after_activation(self, x):
        x = self.layer(x, self.pick(3, *_WIDTHS))
        for _ in range(self.between(1, 2)):
            y = self.any_layer(x, x.c)
            x = self.add(x, self.expose(self.affine(y)) if self.chance(0.3) else y)
        return self.usual_activation(x)

    @block
    def excite_and_project(self, x):
        """Squeeze-and-excite between a depthwise layer and a 1x1, as in MobileNet v3."""
        y = self.depthwise(self.layer(x, self.pick(*_WIDTHS)))
        pooled = self.node("GlobalAveragePool", y) if self.chance(0.7) else self.reduce("ReduceMean", y, [2, 3])
        gate = self.same_conv(self.layer(self.keep(pooled, y.c, 1, 1), y.c // 4), y.c, 1)
        gate = self.expose(self.like(gate, self.pick("Sigmoid", "HardSigmoid"), gate))
        y = self.expose(self.like(y, "Mul", *[y, gate][:: self.pick(1, -1)]))
        return self.add(x, self.layer(y, x.c)) if self.chance(0.4) else self.layer(y, self.pick(*_WIDTHS))

    def as_tokens(self, x, *sizes):
        """The channels go last, and are split into these sizes."""
        return self.reshape(self.node("Transpose", self.expose(x), perm=[0, 2, 3, 1]), x.h * x.w, *sizes)

    def linear(self, tokens, depth, width):
        product = self.node("MatMul", tokens, self.normal(depth, width, scale=depth**-0.5))
        self.outputs += [product] * self.chance(self.exposure)
        return self.node("Add", *[product, self.normal(width)][:: self.pick(1, -1)])

    @block
    def encoder_layer(self, x):
        """A transformer's, as PyTorch exports it."""
        heads, depth = self.between(1, 4), self.pick(3, 8, 16)
        x = self.sized(x, 2, 14)
        x = self.like(x, "Tanh", x)
        tokens = self.as_tokens(x, x.c)
        q, k, v = (
            self.node(
                "Transpose", self.reshape(self.linear(tokens, x.c, heads * depth), x.h * x.w, heads, depth), perm=perm
            )
            for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = self.node("MatMul", self.node(self.pick("Mul", "Div"), q, self.constant(0.7)), k)
        weights = self.node("Softmax", scores, axis=self.axis(3))
        self.outputs += [name for name in (scores, weights) if self.chance(self.exposure)]
        y = self.node("Transpose", self.node("MatMul", weights, v), perm=[0, 2, 1, 3])
        y = self.node("Add", tokens, self.linear(self.reshape(y, x.h * x.w, heads * depth), heads * depth, x.c))
        y = self.node("Transpose", self.node(self.pick("Relu", "Sigmoid"), y), perm=[0, 2, 1])
        return self.keep(self.reshape(y, *x[1:]), *x[1:])

    @block
    def deformable_attention(self, x):
        """Each pixel is a query, with some points in each of several maps."""
        if self.opset < 16:
            return None
        x = self.sized(x, 1, 14)
        x = self.like(x, "Tanh", x)
        counts = [self.between(1, 4) for _ in range(self.between(1, 3))]
        settings = {"align_corners": self.between(0, 1), "padding_mode": self.pick("zeros", "border")}
        samples = []
        for points in counts:
            grid = self.as_tokens(self.same_conv(x, 2 * points), points, 2)
            samples.append(self.node("GridSample", self.layer(x, x.c, stride=self.pick(1, 2)), grid, **settings))
        self.outputs += [name for name in samples if self.chance(self.exposure)]
        weights = self.reshape(self.as_tokens(self.same_conv(x, sum(counts)), sum(counts)), 1, x.h * x.w, sum(counts))
        y = self.reduce("ReduceSum", self.node("Mul", self.node("Concat", *samples, axis=self.axis(3)), weights), [-1])
        return self.keep(self.reshape(y, *x[1:]), *x[1:])

    @block
    def several_transposes(self, x):
        """With Reshapes and a Softmax or an activation between, as in the box distances of a YOLO."""
        x = self.layer(self.sized(x, 1, 20), self.pick(12, 16, 32, 48, 64))
        y, sizes = x.name, list(x[1:])
        for _ in range(self.between(1, 3)):
            factor = self.pick(*(n for n in (1, 2, 3, 4, 16) if sizes[0] % n == 0))
            sizes = self.pick(sizes, [factor, sizes[0] // factor, sizes[1] * sizes[2]])
            order = self.rng.permutation(3).tolist()
            y = self.node("Transpose", self.reshape(y, *sizes), perm=[0, *(axis + 1 for axis in order)])
            sizes = [sizes[axis] for axis in order]
            self.outputs += [y] * self.chance(self.exposure)
            if self.chance(0.6):
                y = self.node("Softmax", y, axis=self.between(1, 3)) if self.chance(0.6) else self.node("Relu", y)
        y = self.keep(y, *sizes)
        return self.same_conv(y, self.pick(1, 1, 8), 1) if self.chance(0.5) else y

    @block
    def doubling_deconv(self, x):
        """2x2 at stride 2, as in the heads of CenterNet, DBNet and Mask R-CNN."""
        x = self.layer(self.sized(x, 1, 30), self.pick(*_WIDTHS))
        for _ in range(self.between(1, 2)):
            filters = self.pick(1, 3, *_WIDTHS[:8])
            bias = [self.normal(filters)] if self.chance(0.7) else []
            y = self.node("ConvTranspose", x, self.normal(x.c, filters, 2, 2, scale=x.c**-0.5), *bias, strides=[2, 2])
            x = self.finish(self.expose(self.keep(y, filters, 2 * x.h, 2 * x.w)))
        return x


def main():
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--only", type=lambda names: names.split(","), default=())
    arguments, sys.argv[1:] = parser.parse_known_args()
    if unknown := set(arguments.only) - set(_BLOCKS):
        parser.error(f"no block is called {', '.join(sorted(unknown))}; there are {', '.join(_BLOCKS)}")
    Builder.only = arguments.only
    general.Builder = Builder
    general.__doc__ = __doc__
    return general.main()


if __name__ == "__main__":
    sys.exit(main())
