"""`graphrt run` over many pictures, and `graphrt eval`."""

import csv
import io
import json
from pathlib import Path

import av
import distributed
import numpy as np
import pytest
from PIL import Image, ImageFont

from graphrt import Detector
from support.commands import graphrt, started
from support.detectors import RED, picture


def clip(path, frames=6, size=(64, 48), **options):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream("mpeg4", 10, width=size[0], height=size[1], options={"qscale": "1", "g": "1"})
        for number in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", size, (32 * number % 256, 0, 0)))))
        container.mux(stream.encode())


def lines(text):
    return list(map(json.loads, text.splitlines()))


def files(folder):
    return sorted(file.relative_to(folder).as_posix() for file in Path(folder).rglob("*") if file.is_file())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d.yaml").write_text(RED)
    for name in ("in/a/x.png", "in/b/x.png", "in/b/x.bmp"):
        picture(name)


def test_folders_globs_and_files_give_each_picture_once():
    picture("in/[1].png")
    Path("in/notes.txt").write_text("no picture")
    Path("in/a/loop").symlink_to("..")
    result = graphrt("run", "d.yaml", "in/[1].png", "in/b/*.png", "in", "*.gif", "--format", "jsonl")
    assert [line["source"] for line in lines(result.stdout)] == ["in/[1].png", "in/b/x.png", "in/a/x.png", "in/b/x.bmp"]
    assert result.exit_code == 1
    for message in ("*.gif: no picture or video matches it", "2 file(s) were named more than once", "notes.txt"):
        assert message in result.stderr


def test_csv_keeps_names_as_text():
    picture('@a,"b"\x1b.png')
    (row,) = csv.DictReader(io.StringIO(graphrt("run", "d.yaml", "@*", "--format", "csv").stdout))
    assert (row["source"], row["label"]) == ('\'@a,"b"\\x1b.png', "'=1+1")
    assert [float(row[key]) for key in ("score", "x1", "y1", "x2", "y2")] == [0.5, 20, 10, 60, 20]


def test_coco_lists_empty_pictures_too():
    assert graphrt("run", "d.yaml", "in", "-o", "out/all.json").exit_code == 0
    written = json.loads(Path("out/all.json").read_text())
    assert written["images"][2] == {"id": 3, "file_name": "in/b/x.png", "width": 80, "height": 40}
    assert [(a["image_id"], a["category_id"], a["bbox"]) for a in written["annotations"]][2] == (3, 1, [20, 10, 40, 10])
    empty = json.loads(graphrt("run", "d.yaml", "in", "--format", "coco", "--classes", "nothing").stdout)
    assert (len(empty["images"]), empty["annotations"], files("out")) == (3, [], ["all.json"])


def test_equal_names_do_not_collide():
    clip("in/b/x.mp4", 2)
    assert graphrt("run", "d.yaml", "in", "--format", "yolo", "-o", "txt", "--draw", "in/drawn").exit_code == 0
    assert graphrt("run", "d.yaml", "in", "--draw", "in/drawn").exit_code == 0
    assert files("txt") == ["a/x.txt", "b/x.bmp.txt", "b/x.mp4/000000.txt", "b/x.mp4/000001.txt", "b/x.png.txt"]
    assert files("in/drawn") == ["a/x.png", "b/x.bmp.png", "b/x.mp4", "b/x.png.png"]
    assert Path("txt/a/x.txt").read_text() == "1 0.500000 0.375000 0.500000 0.250000\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in/a", "--draw", "in/a"], "would be overwritten"),
        (["in/a", "-o", "in/a/x.png", "--format", "csv"], "would be overwritten"),
        (["in", "--font", "d.yaml"], "give --draw"),
        (["in", "--font", "d.yaml", "--draw", "drawn"], "d.yaml: not a TrueType"),
        (["in", "--resume"], "needs the --output"),
        (["in", "-o", "out.xyz"], "give --format"),
        (["in", "-o", "in", "--format", "csv"], "is written to a file"),
        (["in", "--classes", "5"], "unknown class '5'"),
    ],
)
def test_wrong_calls(arguments, message):
    result = graphrt("run", "d.yaml", *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_font_changes_the_drawings():
    Path("font.ttf").write_bytes(ImageFont.load_default(10).font_bytes)
    assert graphrt("run", "d.yaml", "in/a", "--draw", "drawn", "--font", "font.ttf").exit_code == 0
    found = Detector("d.yaml")("in/a/x.png")
    assert Image.open("drawn/x.png").tobytes() == found.plot(font="font.ttf").tobytes() != found.plot().tobytes()


def test_video_frames_are_numbered_and_drawn():
    clip("clip.mp4", size=(65, 49))
    found = lines(graphrt("run", "d.yaml", "clip.mp4", "--format", "jsonl", "--draw", "drawn").stdout)
    assert [(line["frame"], line["time"], line["width"]) for line in found] == [(n, n / 10, 65) for n in range(6)]
    np.testing.assert_allclose([line["detections"][0]["score"] for line in found], np.arange(6) / 8, atol=0.03)
    with av.open("drawn/clip.mp4") as container:
        drawn = [
            (frame.time, frame.to_ndarray(format="rgb24")[:, 32].min(axis=1).max() > 60)
            for frame in container.decode(video=0)
        ]
    assert drawn == [(pytest.approx(n / 10), True) for n in range(6)]
    assert [(d.source, d.frame) for d in Detector("d.yaml").stream("in/a", "*.mp4")][:2] == [
        ("in/a/x.png", None),
        ("clip.mp4", 0),
    ]


@pytest.mark.parametrize("kept", [0, 0.01, 0.8])
def test_a_damaged_video_is_named(kept):
    clip("clip.mp4", 100, movflags="faststart")
    Path("clip.mp4").write_bytes((data := Path("clip.mp4").read_bytes())[: int(kept * len(data))])
    result = graphrt("run", "d.yaml", "clip.mp4", "in/a", "--format", "jsonl")
    assert (result.exit_code, lines(result.stdout)[-1]["source"]) == (1, "in/a/x.png")
    assert "error: clip.mp4" in result.stderr


@pytest.mark.parametrize(
    ("output", "until", "more"), [("o.jsonl", 20, []), ("o.json", 220, []), ("o.csv", 220, ["--draw", "drawn"])]
)
def test_a_killed_job_is_resumed(output, until, more):
    for number in range(200):
        picture(f"in/{number}.png", number)
    clip("in/z.mp4", 1000)
    job = started("in", "-o", output, *more, until=until)
    job.kill()
    job.wait()
    assert not Path(output).exists()
    with open(f"{output}.partial", "a") as journal:
        journal.write('{"source": "in/cut')
    assert (
        "started with classes None" in graphrt("run", "d.yaml", "in", "-o", output, "--resume", "--classes", "1").stderr
    )
    graphrt("run", "d.yaml", "in", "-o", f"whole_{output}")
    Path("in/0.png").write_text("no longer read")
    assert graphrt("run", "d.yaml", "in", "-o", output, "--resume", *more).exit_code == 0
    assert Path(output).read_text() == Path(f"whole_{output}").read_text()
    assert not list(Path().glob("*.partial"))
    if more:
        with av.open("drawn/z.mp4") as container:
            assert container.streams.video[0].frames == 1000


def test_a_finished_job_is_resumed_with_what_failed():
    Path("in/bad.png").write_text("no picture")
    assert graphrt("run", "d.yaml", "in", "-o", "o.jsonl").exit_code == 1
    picture("in/bad.png")
    assert graphrt("run", "d.yaml", "./in", "-o", "o.jsonl", "--resume").exit_code == 0
    assert [Path(line["source"]).name for line in lines(Path("o.jsonl").read_text())] == [
        "x.png",
        "x.bmp",
        "x.png",
        "bad.png",
    ]


def test_a_cluster_that_loses_a_worker_gives_the_same_output():
    for number in range(250):
        picture(f"in/{number}.png", number)
    Path("in/9.png").write_text("no picture")
    clip("in/z.mp4")
    Path("font.ttf").write_bytes(ImageFont.load_default(10).font_bytes)
    graphrt("run", "d.yaml", "in", "-o", "here.jsonl", "--draw", "here", "--font", "font.ttf")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        drawing = ["--draw", "there", "--font", "font.ttf"]
        job = started("in", "-o", "there.jsonl", *drawing, "--cluster", cluster.scheduler_address, until=20)
        Path("font.ttf").unlink()
        loads = client.run(
            lambda dask_worker: [p.loads for name, p in dask_worker.plugins.items() if "graphrt" in name]
        )
        cluster.workers[0].process.process._process.kill()
        assert job.poll() is None
        assert job.wait(120) == 1
        assert max(loads.values()) == [1]
    assert Path("there.jsonl").read_text() == Path("here.jsonl").read_text()
    assert [Path("there", name).read_bytes() for name in files("here")] == [
        Path("here", name).read_bytes() for name in files("here")
    ]


def annotate(**changes):
    for name, red in (("best", 250), ("wrong", 200), ("last", 100)):
        picture(f"set/{name}.png", red)
    boxes = [[20, 10, 40, 10], [0, 30, 5, 5], [20, 10, 32.4, 10]]  # The last has an IoU of 0.81.
    truth = {
        "images": [{"id": id, "file_name": f"{name}.png"} for id, name in ((900, "best"), (0, "wrong"), (7, "last"))],
        "categories": [{"id": 90, "name": "=1+1"}, {"id": 1, "name": "other"}],
        "annotations": [
            {"id": at, "image_id": id, "category_id": 90, "bbox": boxes[at]} for at, id in enumerate((900, 0, 7))
        ],
    }
    Path("set/truth.json").write_text(json.dumps(truth | changes), encoding="utf-8-sig")


def test_map_by_hand():
    annotate()
    scores = json.loads(graphrt("eval", "d.yaml", "set/truth.json", "--json", "-o", "results.json").stdout)
    # Of 101 points of recall, 34 have the precision 1 and 33 have 2/3; those only at 7 of the 10 IoUs.
    assert (scores["AP50"], scores["AP"], scores["AP_large"]) == (
        pytest.approx(56 / 101),
        pytest.approx((34 + 0.7 * 22) / 101),
        None,
    )
    assert [(row["image_id"], row["category_id"]) for row in json.loads(Path("results.json").read_text())] == [
        (900, 90),
        (0, 90),
        (7, 90),
    ]
    assert json.loads(graphrt("eval", "d.yaml", "set/truth.json", "set", "--json", "--classes", "0").stdout)["AP"] == 0
    Path("set/last.png").unlink()
    result = graphrt("eval", "d.yaml", "set/truth.json")
    assert (result.exit_code, f"{34 / 101:.4f}" in result.stdout) == (1, True)


def test_equal_scores_rank_by_image_id_as_in_pycocotools():
    annotate()
    for name in ("best", "wrong", "last"):
        picture(f"set/{name}.png")
    # The wrong detection has the lowest id and comes first, so the precision is at best 2/3, at 67 points of recall.
    scores = json.loads(graphrt("eval", "d.yaml", "set/truth.json", "--json").stdout)
    assert scores["AP50"] == pytest.approx(67 * 2 / 3 / 101)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"categories": [{"id": 90, "name": "cat"}]}, "no category (cat) is a label"),
        ({"categories": [{"id": 9, "name": "=1+1"}]}, "annotations[0] names an image or a category"),
        ({"images": [{"id": 900}]}, "images[0] has no valid 'file_name'"),
        ({"annotations": [{"image_id": 900, "category_id": 90, "bbox": [1e999, 0, 1, 1]}]}, "is not four numbers"),
        ({"annotations": None}, "expected COCO annotations"),
    ],
)
def test_wrong_annotations(changes, message):
    annotate(**changes)
    result = graphrt("eval", "d.yaml", "set/truth.json")
    assert (result.exit_code, message in result.stderr) == (2, True)
