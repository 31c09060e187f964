"""From a graph's outputs to Detections: chooses the rows to report, and brings them into the picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from graphrt.detect.description import Columns, Rows
from graphrt.detect.detections import Detections
from graphrt.detect.mapping import boxes_in_picture, points_in_picture, rotated_in_picture
from graphrt.detect.masks import Compiling, Masks
from graphrt.ops.pictures import Placement
from graphrt.tensor import Array


@dataclass(frozen=True, kw_only=True)
class Results:
    rows: Rows
    labels: Sequence[str]
    classes: Sequence[int] | None
    """The only ones to report."""
    compiling: Compiling

    def detections(
        self,
        values: Mapping[str, Array],
        outputs: Mapping[str, Array],
        placement: Placement,
        *,
        conf: float | None,
        max_det: int | None,
    ) -> Detections:
        """`values` has the rows of each role, as a Readout gives them. `conf` is this call's own, if it has one."""
        rows = self.rows
        chosen = self._best_first(values, conf)[:max_det]
        values = {role: array[chosen] for role, array in values.items()}
        class_ids = _class_ids(values)

        corners = None
        if rows.angles:
            corners = rotated_in_picture(values["boxes"], values["angles"], rows.boxes, placement)
            boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)])
        else:
            boxes = boxes_in_picture(values["boxes"], rows.boxes, placement)
        masks = self._masks(rows.masks, values["masks"], outputs, boxes, placement) if rows.masks else None
        height, width = placement.picture
        found = Detections(
            xyxy=boxes,
            confidence=values["scores"][:, 0].astype(np.float32),
            class_id=class_ids,
            labels=tuple(map(self._label, class_ids.tolist())),
            landmarks=points_in_picture(values["landmarks"], rows.landmarks, placement) if rows.landmarks else None,
            landmark_confidence=values["landmark_confidence"].astype(np.float32) if rows.landmark_confidence else None,
            xyxyxyxy=corners,
            _masks=masks,
            width=width,
            height=height,
        )
        if masks and rows.masks and rows.masks.drop_empty:
            return found[masks.have_pixels()]
        return found

    def _best_first(self, values: Mapping[str, Array], conf: float | None) -> Array:
        scores = values["scores"][:, 0].astype(np.float32)
        order = np.argsort(-scores, kind="stable")
        if self.rows.threshold is not None:
            order = order[scores[order] > (self.rows.threshold if conf is None else conf)]
        if self.rows.drop_repeats:
            order = _without_repeats(order, values)
        if self.classes is not None:
            order = order[np.isin(_class_ids(values)[order], self.classes)]
        return order

    def _label(self, class_id: int) -> str:
        return self.labels[class_id] if 0 <= class_id < len(self.labels) else str(class_id)

    def _masks(
        self, columns: Columns, values: Array, outputs: Mapping[str, Array], boxes: Array, placement: Placement
    ) -> Masks:
        maps = values.astype(np.float32, copy=False)
        coefficients = None
        if columns.prototypes:
            coefficients = maps
            prototypes = outputs[columns.prototypes]
            maps = prototypes.reshape(prototypes.shape[-3:]).astype(np.float32, copy=False)
            boxes = boxes.copy()  # The user may edit `xyxy` before the masks are made.
        else:
            # A network that pastes its own masks has already decided how far each reaches.
            height, width = placement.picture
            boxes = np.tile(np.array([0, 0, width, height], np.float32), (len(maps), 1))
        return Masks(
            maps=maps,
            coefficients=coefficients,
            boxes=boxes,
            threshold=columns.threshold,
            placement=placement,
            compiling=self.compiling,
        )


def _without_repeats(order: Array, values: Mapping[str, Array]) -> Array:
    first_with_values: dict[bytes, int] = {}
    for row in order.tolist():
        first_with_values.setdefault(b"".join(array[row].tobytes() for array in values.values()), row)
    return np.array(list(first_with_values.values()), np.int64)


def _class_ids(values: Mapping[str, Array]) -> Array:
    if "classes" not in values:
        return np.zeros(len(values["scores"]), np.int64)
    classes = values["classes"][:, 0]
    # A class that has been quantised comes back only near its number, on either side.
    return (np.rint(classes) if classes.dtype.kind == "f" else classes).astype(np.int64)
