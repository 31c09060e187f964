"""Merging, with a detector that knows the scene: it reports the part of each object that a view shows."""

import numpy as np
import pytest

from graphrt.detect.detections import Detections
from graphrt.detect.masks import Compiling, Masks
from graphrt.detect.tiling import detect_in_tiles
from graphrt.detect.tiling.rows import moved
from graphrt.detect.tiling.views import tiles
from graphrt.ops.pictures import Placement
from support import f32, iou

TILE = 100
WIDTH = 700  # Tiles start at every 75 pixels, so that their seams are at 75 to 100, 150 to 175, ...
HEIGHT = 400
POSITIONS = np.indices((HEIGHT, WIDTH), np.int16).transpose(1, 2, 0)
"""In place of pixels, so that a view tells where it lies."""


def view_of(pixels):
    top, left = pixels[0, 0]
    return f32([left, top, left + pixels.shape[1], top + pixels.shape[0]])


def detections(view, boxes, scores=0.9, classes=0, landmarks=None, **fields):
    count = len(boxes)
    classes = np.broadcast_to(classes, count).astype(np.int64)
    return Detections(
        xyxy=f32(boxes).reshape(-1, 4) - np.tile(view[:2], 2),
        confidence=f32(np.broadcast_to(scores, count)),
        class_id=classes,
        labels=tuple(map(str, classes)),
        landmarks=landmarks,
        width=int(view[2] - view[0]),
        height=int(view[3] - view[1]),
        **fields,
    )


def shown(objects, view, largest_view=WIDTH):
    """The objects' parts in the view, without those that are too small for it."""
    parts = f32(objects).clip(np.tile(view[:2], 2), np.tile(view[2:], 2))
    side = max(view[2:] - view[:2])
    return parts[((parts[:, 2:] - parts[:, :2]).min(axis=1) >= side / 20) & (side <= largest_view)]


def found_by(in_view):
    return detect_in_tiles(lambda pixels: in_view(view_of(pixels)), POSITIONS, TILE)


def boxes_of(found):
    return sorted(found.xyxy.round().astype(int).tolist())


@pytest.mark.parametrize(("width", "height"), [(101, 30), (100, 175), (176, 999), (5000, 333)])
def test_tiles_cover_the_picture_and_share_a_quarter(width, height):
    grid = tiles(width, height, TILE)
    assert (grid[:, 2:] - grid[:, :2] == np.minimum(TILE, [width, height])).all()
    assert [*grid[0, :2], *grid[-1, 2:]] == [0, 0, width, height]
    assert all(np.diff(np.unique(grid[:, axis])).max(initial=0) <= 75 for axis in (0, 1))


SCENES = {
    "corners and edges": [[0, 0, 20, 20], [680, 0, 700, 20], [0, 380, 20, 400], [640, 340, 700, 400], [60, 0, 110, 9]],
    "in and on seams": [[80, 80, 95, 95], [140, 140, 160, 160], [225, 225, 250, 250], [290, 60, 335, 110]],
    "larger than a tile": [[30, 30, 260, 190], [300, 20, 690, 390]],
    "long and thin": [[10, 80, 690, 90], [160, 110, 168, 390]],
    "neighbours that touch": [[40, 40, 87, 70], [87, 40, 140, 70], [200, 100, 310, 200], [310, 100, 450, 200]],
    "neighbours that overlap": [[78, 10, 94, 40], [81, 10, 97, 40], [130, 130, 190, 190], [160, 130, 220, 190]],
    "nested": [[100, 50, 400, 350], [140, 140, 200, 200], [155, 155, 170, 170], [320, 300, 335, 315]],
}


@pytest.mark.parametrize("largest_view", [WIDTH, TILE], ids=["any scale", "full size only"])
@pytest.mark.parametrize("scene", SCENES)
def test_each_object_comes_out_once_and_whole(scene, largest_view):
    found = found_by(lambda view: detections(view, shown(SCENES[scene], view, largest_view)))
    assert boxes_of(found) == sorted(SCENES[scene])


@pytest.mark.parametrize("seed", range(12))
def test_random_scenes_with_inexact_boxes(seed):
    random = np.random.default_rng(seed)
    objects = np.empty((0, 4))
    while len(objects) < 25:
        size = np.exp(random.uniform(np.log(12), np.log(200), 2))
        corner = random.uniform(-20, (WIDTH + 20, HEIGHT + 20) - size).clip(0, (WIDTH, HEIGHT) - size)
        if not iou([*corner, *(corner + size)], objects).any():
            objects = np.vstack([objects, [*corner, *(corner + size)]])

    def in_view(view):
        parts = shown(objects, view)
        noise = random.uniform(-0.006, 0.006, parts.shape) * max(view[2:] - view[:2])
        return detections(view, parts + noise, scores=random.uniform(0.5, 1, len(parts)))

    found = found_by(in_view)
    assert len(found) == len(objects)
    assert iou(objects, found.xyxy).max(axis=1).min() > 0.75
    assert (np.diff(found.confidence) <= 0).all()


def test_views_that_disagree_on_the_class_give_one_object():
    def in_view(view):
        is_first = view[0] == 0
        return detections(view, shown([[80, 10, 95, 30]], view), scores=0.8 if is_first else 0.6, classes=is_first)

    assert found_by(in_view).labels == ("1",)


def test_an_unlikely_box_does_not_change_a_sure_one():
    def in_view(view):
        if view[2] - view[0] == WIDTH:
            return detections(view, [[20, 20, 300, 200]], scores=0.01)
        return detections(view, shown([[30, 30, 260, 190]], view, TILE))

    assert boxes_of(found_by(in_view)) == [[30, 30, 260, 190]]


def test_what_looks_like_an_object_only_when_it_is_cut_is_dropped():
    assert (
        len(
            found_by(
                lambda view: detections(view, [[60, 20, 100, 50]] if not view[:2].any() and view[2] == TILE else [])
            )
        )
        == 0
    )


def test_a_fragment_whose_box_stops_short_of_the_edge_gives_way():
    def in_view(view):
        if view.tolist() == [0, 0, TILE, TILE]:
            return detections(view, [[50, 20, 90, 60]], scores=1)
        return detections(view, shown([[50, 20, 130, 60]], view))

    assert boxes_of(found_by(in_view)) == [[50, 20, 130, 60]]


def test_keypoints_come_from_the_fragments_that_show_them():
    points = f32([[40, 40], [250, 60], [140, 180]])

    def in_view(view):
        boxes = shown([[30, 30, 260, 190]], view, TILE)
        is_shown = ((points > view[:2]) & (points < view[2:])).all(axis=1)
        landmarks = np.tile((points - view[:2]).clip(0, TILE), (len(boxes), 1, 1))
        return detections(view, boxes, landmarks=landmarks, landmark_confidence=f32(np.tile(is_shown, (len(boxes), 1))))

    found = found_by(in_view)
    assert found.landmarks.tolist() == [points.tolist()]
    assert found.landmark_confidence.tolist() == [[1, 1, 1]]


def ship(centre, length, width, angle):
    """Its corners, and points all over it."""
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    grid = np.stack(np.meshgrid(np.linspace(-0.5, 0.5, 201), np.linspace(-0.5, 0.5, 9)), -1).reshape(-1, 2)
    return axes, grid * (length, width) @ axes + centre


def rotated_around(axes, points):
    (x1, y1), (x2, y2) = (points @ axes.T).min(axis=0), (points @ axes.T).max(axis=0)
    return np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]]) @ axes


@pytest.mark.parametrize("largest_view", [WIDTH, TILE])
def test_rotated_boxes_side_by_side_and_across_tiles(largest_view):
    ships = [ship((87 + 7 * n, 87 - 7 * n), 70, 8, np.pi / 4) for n in range(3)] + [ship((450, 200), 300, 20, 0.5)]

    def in_view(view):
        parts = [(axes, points[((points >= view[:2]) & (points <= view[2:])).all(axis=1)]) for axes, points in ships]
        corners = [rotated_around(*part) for part in parts if len(part[1]) > 40 and view[2] - view[0] <= largest_view]
        corners = f32(corners).reshape(-1, 4, 2)
        return detections(view, np.hstack([corners.min(axis=1), corners.max(axis=1)]), xyxyxyxy=corners - view[:2])

    found = found_by(in_view)
    found = found[np.argsort(found.xyxy[:, 0])]
    expected = [rotated_around(*each) for each in ships]
    np.testing.assert_allclose(np.sort(found.xyxyxyxy, axis=1), np.sort(expected, axis=1), atol=0.1)
    np.testing.assert_allclose(found.xyxy, np.hstack([np.min(expected, 1), np.max(expected, 1)]), atol=0.1)


def test_rotated_boxes_that_cross_are_two_objects():
    """They have one upright box, and each is seen by another tile."""

    def in_view(view):
        angles = {0: [np.pi / 4], 75: [-np.pi / 4]}.get(view[0], []) if view[3] == TILE else []
        corners = f32([rotated_around(*ship((87, 40), 20, 3, angle)) for angle in angles]).reshape(-1, 4, 2)
        return detections(view, np.hstack([corners.min(axis=1), corners.max(axis=1)]), xyxyxyxy=corners - view[:2])

    assert len(found_by(in_view)) == 2


@pytest.mark.parametrize("has_prototypes", [True, False])
def test_a_mask_is_joined_from_its_fragments(has_prototypes):
    disc = np.hypot(*(POSITIONS - (150, 200)).T).T < 90

    def in_view(view):
        left, top, right, bottom = view.astype(int)
        boxes = shown([[111, 61, 290, 240]], view, TILE)
        size = (bottom - top, right - left)
        maps = f32(disc[None, top:bottom, left:right]) - 0.5
        masks = Masks(
            maps=maps if has_prototypes else maps[: len(boxes)],
            coefficients=np.ones((len(boxes), 1), np.float32) if has_prototypes else None,
            boxes=boxes - np.tile(view[:2], 2),
            threshold=0.0,
            placement=Placement(size, size, (0, 0), size),
            compiling=Compiling("numpy", 1, True),
        )
        return detections(view, boxes, _masks=masks)

    found = found_by(in_view)
    assert "mask" not in vars(found)
    np.testing.assert_array_equal(found.mask, [disc])


def test_second_looks_at_most_double_the_work():
    random = np.random.default_rng(0)
    views = []

    def in_view(view):
        views.append(view)
        corners = random.uniform(view[:2], view[2:], (30, 2, 2))
        corners[:, 0, 0] = view[0]
        return detections(view, np.sort(corners, axis=1).reshape(-1, 4))

    found_by(in_view)
    count = len(tiles(WIDTH, HEIGHT, TILE))
    assert count + 1 < len(views) <= 2 * count + 1


@pytest.mark.parametrize("count", [3, 60], ids=["cropped maps", "whole prototypes"])
def test_a_views_masks_keep_their_pixels(count):
    random = np.random.default_rng(0)
    masks = Masks(
        maps=f32(random.integers(-9, 9, (2, 16, 16))),
        coefficients=f32(random.integers(-9, 9, (count, 2))),
        boxes=f32(np.sort(random.uniform(0, (90, 50), (count, 2, 2)), axis=1).reshape(-1, 4)),
        threshold=0.5,
        placement=Placement(picture=(50, 90), resized=(35, 64), corner=(14, 0), frame=(64, 64)),
        compiling=Compiling("numpy", 1, True),
    )
    found = moved(detections(f32([0, 0, 90, 50]), masks.boxes, _masks=masks), left=7, top=3, width=100, height=60)
    np.testing.assert_array_equal(found.mask, np.pad(masks, ((0, 0), (3, 7), (7, 3))))
    assert found.mask.any()
