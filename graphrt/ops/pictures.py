"""From a picture's pixels to a network's input."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np

from graphrt import limits
from graphrt.arithmetic import round_up
from graphrt.attributes import AtLeast, AtMost, Length, Since
from graphrt.dims import Dim, at_most, show
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import Layout
from graphrt.tensor import Tensor, expect


class Placement(NamedTuple):
    """Where a picture lies in the network's input. Each field is (height, width), or (top, left)."""

    picture: tuple[int, int]
    resized: tuple[int, int]
    corner: tuple[int, int]
    frame: tuple[int, int]


class PreparePicture(Op):
    """Resizes, pads and normalises 8-bit pictures.

    `pixels` is uint8 RGB, `[N, H, W, 3]`. The output is `(resized - mean) * scale`, after rounding to 8 bits as the
    library that the interpolation is named after does; it is within one grey level of that library. The plain names
    are OpenCV's, of which only `area` anti-aliases. Pillow's all do, and are what torchvision and transformers use.
    The width is resized first. Pillow 13 starts with the height where that shrinks much more, which moves the
    overshoot of `pillow_cubic` and `pillow_lanczos` at sharp edges.

    `letterbox` centres the picture and rounds its size, as Ultralytics does. `letterbox_top_left` rounds it down, as
    YOLOX does. `shorter_side` pads nothing: the shorter side becomes `size[0]`, unless the longer would then exceed
    `size[1]`, so the output's shape follows the picture's.

    With `multiple`, a letterbox is padded only up to the next multiple of it, as Ultralytics does for a network of any
    size, and `shorter_side` rounds both sides down to one, as transformers does for YOLOS.
    """

    size: Annotated[Sequence[int], AtLeast(1), Length(2), "[height, width] of the output"]
    resize: Annotated[
        Literal["stretch", "letterbox", "letterbox_top_left", "shorter_side"], "how the picture is fitted to `size`"
    ] = "stretch"
    interpolation: Annotated[
        Literal["nearest", "linear", "cubic", "area", "lanczos", "pillow_linear", "pillow_cubic", "pillow_lanczos"],
        "`lanczos` is OpenCV's `INTER_LANCZOS4`",
    ] = "linear"
    pad_value: Annotated[int, AtLeast(0), AtMost(255), "the grey level of a letterbox's bars"] = 0
    channels: Annotated[Literal["RGB", "BGR", "grey"], "of the output; grey is BT.601's, taken before resizing"] = "RGB"
    mean: Annotated[Sequence[float], Length(1, 3), "in the order of `channels`"] = (0.0,)
    scale: Annotated[Sequence[float], Length(1, 3), "in the order of `channels`"] = (1.0,)
    layout: Annotated[Layout, "the order of the output's axes"] = "NCHW"
    dtype: Annotated[Literal["float32", "uint8"], "`uint8` has no `mean` and `scale`"] = "float32"
    multiple: Annotated[int | None, AtLeast(1), Since(2), "of the output's sides, which then follow the picture"] = None
    enlarge: Annotated[bool, Since(2), "if false, a letterbox leaves a picture that fits at its own size"] = True

    @property
    def has_fixed_frame(self) -> bool:
        """Whether the output's height and width are `size`, whatever the picture's are."""
        return self.resize != "shorter_side" and self.multiple is None

    @property
    def _is_letterbox(self) -> bool:
        return self.resize in ("letterbox", "letterbox_top_left")

    def check(self) -> None:
        if self.channels == "grey" and len(self.mean) + len(self.scale) > 2:
            raise GraphError("a grey picture has one 'mean' and one 'scale'")
        if self.dtype == "uint8" and {"mean", "scale"} & self.attributes.keys():
            raise GraphError("'dtype' uint8 leaves no room for a 'mean' or a 'scale'")
        if not self.enlarge and not self._is_letterbox:
            raise GraphError(f"'enlarge: false' is for the letterboxes, but 'resize' is {self.resize}")
        if self.multiple is not None:
            self._check_multiple(self.multiple)

    def _check_multiple(self, multiple: int) -> None:
        if self.resize == "stretch":
            raise GraphError("'multiple' is for the letterboxes and shorter_side; 'resize: stretch' gives 'size'")
        if self._is_letterbox and any(side % multiple for side in self.size):
            raise GraphError(f"'size' is {list(self.size)}, expected multiples of {multiple}, which is 'multiple'")
        if multiple > min(self.size):
            raise GraphError(f"'multiple' is {multiple}, which is more than a side of 'size', {list(self.size)}")

    def place(self, height: int, width: int) -> Placement:
        resized = self._resized(height, width)
        frame = self._frame(resized)
        corner = (0, 0)
        if self.resize == "letterbox":
            corner = (frame[0] - resized[0]) // 2, (frame[1] - resized[1]) // 2
        return Placement((height, width), resized, corner, frame)

    def _frame(self, resized: tuple[int, int]) -> tuple[int, int]:
        if self.resize == "shorter_side":
            return resized
        if self.multiple is not None:
            return round_up(resized[0], self.multiple), round_up(resized[1], self.multiple)
        return self.size[0], self.size[1]

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        rows, columns = self.size
        if not self.enlarge and height <= rows and width <= columns:
            return height, width
        if self.resize == "letterbox":
            ratio = min(rows / height, columns / width)
            return max(1, round(height * ratio)), max(1, round(width * ratio))
        if self.resize == "letterbox_top_left":
            return max(1, min(rows, height * columns // width)), max(1, min(columns, width * rows // height))
        if self.resize == "shorter_side":
            short, long = self._by_shorter_side(min(height, width), max(height, width))
            return (short, long) if height <= width else (long, short)
        return rows, columns

    def _by_shorter_side(self, short: int, long: int) -> tuple[int, int]:
        wanted_short, longest = self.size
        new_short = round(min(wanted_short, longest * short / long))
        new_long = min(wanted_short * long // short, longest)
        multiple = self.multiple or 1
        return max(multiple, new_short - new_short % multiple), max(multiple, new_long - new_long % multiple)

    def infer(self, pixels: Tensor) -> Tensor:
        images, height, width, _ = expect(pixels, "pixels", ("N", "H", "W", 3), dtype=np.dtype(np.uint8))
        if 0 in (height, width):
            raise GraphError(f"input 'pixels' has shape {show(pixels.shape)}, an empty picture")
        frame: Sequence[Dim] = self.size
        if isinstance(height, int) and isinstance(width, int):
            limits.check("picture_side", max(height, width, *self.size), "a picture has a side of {} pixels")
            frame = self.place(height, width).frame
        elif self.resize == "shorter_side":
            frame = at_most(max(self.size)), at_most(max(self.size))
        elif not self.has_fixed_frame:
            frame = at_most(self.size[0]), at_most(self.size[1])
        sizes = dict(zip("NCHW", (images, 1 if self.channels == "grey" else 3, *frame)))
        return Tensor([sizes[axis] for axis in self.layout], np.dtype(self.dtype))
