"""What a detector finds in one picture."""

from dataclasses import dataclass

from graphrt.tensor import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Detections:
    """K detections, best first, in pixels of the upright picture."""

    xyxy: Array
    """float32 (K, 4), clipped to the picture."""
    confidence: Array
    """float32 (K,)"""
    class_id: Array
    """int64 (K,)"""
    labels: tuple[str, ...]
    """Each detection's class by name; by number if the detector names none."""
    landmarks: Array | None
    """float32 (K, L, 2), if the detector has any."""
    width: int
    height: int

    def __len__(self) -> int:
        return len(self.confidence)
