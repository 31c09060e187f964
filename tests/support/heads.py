"""Random head decoders with their inputs, in every layout and dtype."""

import numpy as np
from hypothesis import strategies as st

from graphrt import ops
from support.strategies import generators, normal, sizes, spoiled


@st.composite
def heads(draw):
    rng, classes, images = draw(generators), draw(sizes), draw(st.integers(1, 2))
    kind = draw(st.sampled_from([ops.YoloDecode, ops.YoloxDecode, ops.DistanceDecode, ops.SsdDecode, ops.PlainDecode]))
    anchors, marks = rng.integers(1, 4), 0 if kind is ops.YoloDecode else rng.choice([0, 0, 2])
    extras = rng.choice([0, 0, 1, 19])
    optional = {"objectness": rng.integers(2), "landmarks": marks, "extras": extras}
    fields = list(rng.permutation(["box", "classes", *(name for name, count in optional.items() if count)]))
    own = {
        ops.YoloDecode: {"anchors": rng.uniform(4, 40, 4 * anchors), "dialect": rng.choice(["v3", "v5"])},
        ops.SsdDecode: {"anchors": rng.uniform(4, 40, 4 * anchors), "sizes": rng.choice(["exp", "linear"])},
        ops.DistanceDecode: {"bins": rng.choice([1, 8, 17]), "anchors_per_cell": anchors, "offset": 0},
        ops.PlainDecode: {"box_format": rng.choice(["cxcywh", "xyxy"]), "units": "fractions"},
    }.get(kind, {}) | ({} if kind is ops.PlainDecode else {"strides": [4, 8]})
    op = kind(
        scores=rng.choice(["logits", "probabilities"]),
        score_threshold=rng.choice([0, 0.3, 0.9, 1]),
        best_class_only=rng.integers(2),
        background_label=rng.choice([-1, -1, 0, classes - 1]),
        contents=["+".join(part) for part in np.split(fields, [rng.integers(len(fields))]) if len(part)],
        landmarks=marks,
        extras=extras,
        layout=rng.choice(["NCHW", "NHWC"]),
        image_size=[draw(sizes), draw(sizes)],
        **own,
    )
    form, tensors = "flat" if kind is ops.PlainDecode else rng.choice(["maps", "five", "flat", "joined"]), []
    grids = [(a, *(-(-size // (stride or 5)) for size in op.image_size)) for stride, a in op.grids()]
    for a, h, w in [(1, 1, sum(map(np.prod, grids)))] if form == "joined" else grids:
        for content in op.contents:
            k = sum(op.widths().get(field, classes) for field in content.split("+"))
            last = {"maps": (h, w, a * k), "five": (a, h, w, k)}.get(form, (a * h * w, k))
            first = (a * k, h, w) if form in ("maps", "five") else (k, a * h * w)
            values = normal(rng, images, *(first if op.layout == "NCHW" else last)) - (op.scores == "logits")
            narrow = (values * 40).clip(-128, 127).astype(np.int8)
            tensors.append([values, spoiled(rng, values), narrow, narrow.view(np.uint8) ^ 128][rng.integers(4)])
    points = [int(rng.integers(-20, 20)) + 128 * (t.dtype == np.uint8) for t in tensors if t.itemsize == 1]
    return op.replace(scales=rng.uniform(0.01, 0.05, len(points)), zero_points=points), tensors
