"""`--track`."""

import csv
import io
import json
import pickle
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import av
import distributed
import numpy as np
import pytest
from PIL import Image

from graphrt import Detector
from graphrt.detect.sources import Source, frames_of
from graphrt.detect.tracking import Trackers
from graphrt.jobs.work import Work
from support.commands import graphrt, records, running
from support.serving import serving
from support.shapes import RING, write_detector, write_pictures
from support.videos import film, moving_codes, reds


def ids_from_the_top(record):
    return [found["tracker_id"] for found in sorted(record["detections"], key=lambda found: found["box"][1])]


def follow(frames, classes=None):
    trackers = Trackers()
    classes = classes or [[0] * len(boxes) for boxes in frames]
    return [trackers.ids("one", np.array(boxes), ids, 1000, 1000).tolist() for boxes, ids in zip(frames, classes)]


def box(x, y=0, side=40):
    return [x, y, x + side, y + side]


def test_two_moving_codes_keep_two_ids_from_a_file_stdin_and_a_server():
    data = film("a.mp4", list(moving_codes(48))[::3]).read_bytes()
    with serving(lambda request: request.send_file(data)) as server:
        sources = ["a.mp4", "-", f"http://{server.host}/a.mp4"]
        with running("codes", *sources, "--track", "--format", "jsonl") as job:
            found = records(job.communicate(data)[0])
    assert job.returncode == 0
    assert [record["source"] for record in found] == [source for source in sources for _ in range(16)]
    assert [ids_from_the_top(record) for record in found] in ([[1, 2]] * 48, [[2, 1]] * 48)


def test_tracking_changes_nothing_else_and_ids_stay_with_their_rows():
    frames = list(moving_codes(3))
    detector = Detector("codes")
    for tracked, pixels in zip(detector.stream(frames, track=True), frames):
        plain = detector(pixels)
        assert plain.tracker_id is None
        np.testing.assert_array_equal(tracked.xyxy, plain.xyxy)
        assert tracked[::-1].tracker_id.tolist() == tracked.tracker_id.tolist()[::-1]
        assert (tracked.tracker_id.dtype, sorted(tracked.tracker_id)) == (np.int64, [1, 2])
    drawings = [replace(tracked, tracker_id=ids).plot() for ids in (None, np.array([-1, -1]), np.array([1, 2]))]
    assert drawings[0] == drawings[1] != drawings[2]


def test_ids_follow_objects_whatever_the_order_of_the_rows():
    assert follow([[box(0), box(500)], [box(505), box(5)], [box(10), box(510)]]) == [[1, 2], [2, 1], [1, 2]]


def test_a_newcomer_needs_two_frames_and_a_lost_object_is_remembered_for_a_while():
    frames = [[], [box(0)], [box(0), box(500)], [], [box(0)], *[[]] * 40, [box(0)], [box(0)]]
    assert [ids for ids in follow(frames) if ids] == [[-1], [1, -1], [1], [-1], [2]]


@pytest.mark.parametrize("steps", [[4], [20], [10, 30, 20]])
def test_objects_that_cross_keep_their_ids(steps):
    positions = np.cumsum(steps * 100)
    frames = [[box(x), box(600 - x, y=10)] for x in positions[positions < 600]]
    assert follow(frames) == [[1, 2]] * len(frames)


@pytest.mark.parametrize(("gap", "ids"), [(30, [[1], [1], [1]]), (31, [[1], [-1], [-1]])])
def test_an_object_is_remembered_as_long_after_every_sight(gap, ids):
    assert follow([[box(0)], *[[]] * gap] * 3)[:: gap + 1] == ids


@pytest.mark.parametrize(
    "boxes", [[box(50 * step, side=15) for step in range(8)], [box(40 * abs(step - 4)) for step in range(9)]]
)
def test_a_small_fast_object_and_one_that_bounces_keep_their_ids(boxes):
    assert follow([[each] for each in boxes]) == [[1]] * len(boxes)


def test_classes_tell_objects_apart_but_may_flicker():
    assert follow([[box(0), box(1)]] * 3, classes=[[0, 1], [1, 0], [0, 1]]) == [[1, 2], [2, 1], [1, 2]]
    assert follow([[box(0)], [box(0)], [], [box(0)]], classes=[[0], [1], [], [0]]) == [[1], [1], [], [1]]
    stranger = follow([[box(0)], *[[]] * 9, [box(0)], [box(0)]], classes=[[0]] + [[1]] * 11)
    assert stranger[-2:] == [[-1], [2]]


def test_odd_boxes_stop_nothing():
    assert follow([[box(5, side=0), [np.nan] * 4, [90, 90, 60, 60]]] * 2) == [[1, -1, 2]] * 2


def test_ids_reach_every_format_and_the_drawing():
    film("a.mp4", reds(2))

    def output(form):
        return graphrt("run", "d.yaml", "a.mp4", "--track", "--format", form).stdout

    assert [row["tracker_id"] for row in csv.DictReader(io.StringIO(output("csv")))] == ["1", "1"]
    assert [found["tracker_id"] for found in json.loads(output("coco"))["annotations"]] == [1, 1]
    assert [line.split()[-1] for line in output("table").splitlines()[1:3]] == ["tracker_id", "1"]
    assert output("yolo").splitlines()[1].split()[5:] == ["1"]

    Image.fromarray(reds(1)[0]).save("a.png")
    graphrt("run", "d.yaml", "a.png", "a.mp4", "--track", "--draw", "drawn")
    (found,) = Detector("d.yaml").stream("a.png", track=True)
    np.testing.assert_array_equal(Image.open("drawn/a.png"), found.plot())
    with av.open("drawn/a.mp4") as container:
        assert len(list(container.decode())) == 2


def test_a_folder_is_one_sequence_also_when_resumed_or_on_a_cluster():
    Path("in").mkdir()
    for number, pixels in enumerate(moving_codes(4)):
        if number == 0:
            pixels[:160] = 255  # The upper code comes later.
        Image.fromarray(pixels).save(f"in/{number}.png")
    arguments = ["run", "codes", "in", "--track", "-o", "a.jsonl"]
    graphrt(*arguments)
    whole = Path("a.jsonl").read_text()
    assert [ids_from_the_top(record) for record in records(whole)] == [[1], [-1, 1], [2, 1], [2, 1]]

    Path("a.jsonl").write_text(whole.splitlines(keepends=True)[0])
    graphrt(*arguments, "--resume")
    assert Path("a.jsonl").read_text() == whole

    options = {"host": "127.0.0.1", "protocol": "tcp", "processes": False, "worker_dashboard_address": "127.0.0.1:0"}
    options |= {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        assert graphrt(*arguments, "--draw", "drawn", "--cluster", cluster.scheduler_address).exit_code == 0
    assert Path("a.jsonl").read_text() == whole

    result = graphrt("run", "codes", "in/0.png", "in/1.png", "--track", "--format", "jsonl")
    assert [sorted(ids_from_the_top(record)) for record in records(result.stdout)] == [[1], [1, 2]]
    assert "Ids start afresh in each picture" in result.stderr


def test_masks_keypoints_and_ids_travel_together(monkeypatch):
    write_detector("masks", "landmarks")
    write_pictures("a.png")
    arguments = ["run", "d.yaml", "a.png", "--format", "jsonl", "--draw", "drawn"]
    (plain,) = records(graphrt(*arguments).stdout)[0]["detections"]
    assert records(graphrt(*arguments, "--track").stdout)[0]["detections"] == [plain | {"tracker_id": 1}]

    work = Work(Detector("d.yaml"), draws=True, tracks=True)
    _, from_a_worker = pickle.loads(pickle.dumps(work.process(*frames_of(Source("a.png"))))).to_draw
    np.testing.assert_array_equal(from_a_worker.mask[0], RING)

    monkeypatch.setitem(sys.modules, "supervision", SimpleNamespace(Detections=SimpleNamespace))
    assert next(work.detector.stream("a.png", track=True)).to_supervision().tracker_id.tolist() == [1]


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "norfair", None)
    result = graphrt("run", "d.yaml", "a.mp4", "--track")
    assert (result.exit_code, "pip install 'graphrt[track]'" in result.stderr) == (2, True)
