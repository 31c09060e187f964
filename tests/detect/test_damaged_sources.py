"""Damaged pictures, videos and pipes give results or graphrt's errors, and end. The damage is seeded."""

import io
import itertools
from contextlib import suppress
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import settings
from PIL import Image

from graphrt import Detector, Error
from graphrt.detect.video import containers
from graphrt.detect.video.reading import video_packets
from support.commands import pipe_with
from support.detectors import RED
from support.videos import film, noise, reds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL", "ignore::PIL.Image.DecompressionBombWarning")

ROUNDS = settings.default.max_examples // 3
EXTREMES = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"\0\0\0\1", b"\1\0\0\0"]
PICTURES = ["JPEG", "MPO", "PNG", "BMP", "PPM", "WEBP", "AVIF", "HEIC", "GIF", "TIFF"]
VIDEOS = {
    "a.mp4": {},
    "b.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "a.mkv": {},
    "b.mkv": {"live": True},
    "a.ts": {},
    "a.flv": {},
    "a.h264": {},
    "a.avi": {"codec": "mpeg4"},
    "a.mpg": {"codec": "mpeg2video"},
    "a.wmv": {"codec": "wmv2"},
    "a.ogv": {"codec": "libvpx"},
}


@pytest.fixture
def detector(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAPHRT_MAX_PICTURE_PIXELS", "1e6")  # A damaged size must not make the test slow.
    Path("d.yaml").write_text(RED)
    return Detector("d.yaml", backend="numpy")


def damaged(data, random):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 6])):
        at = random.randrange(min(len(data), random.choice([60, 600, len(data)])) + 1)  # Headers matter most.
        kind = random.randrange(5)
        if kind == 0:
            data[at : at + 1] = random.randbytes(1)
        elif kind == 1:
            data[at : at + 4] = random.choice(EXTREMES)
        elif kind == 2:
            del data[at : at + random.randrange(200)]
        elif kind == 3:
            data[at:at] = data[random.randrange(len(data) + 1) :][:200]
        else:
            del data[at + 1 :]
    return bytes(data)


def picture_file(form):
    image = Image.fromarray(noise(1)[0][:16, :24])
    file = io.BytesIO()
    if form == "HEIC":
        pytest.importorskip("pillow_heif").from_pillow(image).save(file)
    else:
        image.save(file, form, **({"save_all": True, "append_images": [image]} if form == "MPO" else {}))
    return file.getvalue()


PIPE_NUMBERS = itertools.count()


def frame_count(detector, source):
    """Bytes go through a pipe."""
    if isinstance(source, bytes):
        source = pipe_with(source, f"pipe{next(PIPE_NUMBERS)}")
    return sum(1 for _ in detector.stream(source))


@pytest.mark.parametrize("form", PICTURES)
def test_a_damaged_picture_in_memory_and_in_a_row(detector, form):
    data = picture_file(form)
    jpeg = picture_file("JPEG")
    assert detector(data).width == 24
    assert frame_count(detector, jpeg + data) == 2
    for seed in range(ROUNDS):
        spoilt = damaged(data, Random(seed))
        with suppress(Error):
            detector(io.BytesIO(spoilt))
        with suppress(Error):
            assert frame_count(detector, jpeg + spoilt + jpeg) >= 1


@pytest.mark.parametrize("name", VIDEOS)
def test_a_damaged_video_in_a_file_and_on_a_pipe(detector, name):
    data = film(name, [pixels[:16, :32] for pixels in noise(4)], **VIDEOS[name]).read_bytes()
    assert frame_count(detector, name) == frame_count(detector, data) == 4
    for seed in range(ROUNDS // 2):
        spoilt = damaged(data, Random(seed))
        Path(name).write_bytes(spoilt)
        for source in (name, spoilt):
            with suppress(Error):
                assert frame_count(detector, source) > 0


def test_pyavs_stumble_over_a_late_stream_is_only_the_end():
    """The real one depends on what lies in memory behind PyAV's list of streams."""

    def demux(stream):
        yield from (SimpleNamespace(size=size) for size in (7, 0, 9, 0))
        raise IndexError

    container = SimpleNamespace(demux=demux, streams=SimpleNamespace(video=[None]))
    assert [packet.size for packet in video_packets(container)] == [7, 9]


@pytest.mark.parametrize("name", VIDEOS)
def test_arriving_bytes_have_the_defect_that_their_file_has(tmp_path, name, monkeypatch):
    monkeypatch.setattr(containers, "_REACH_BYTES", 5000)
    monkeypatch.setattr(containers, "_TS_PACKETS_IN_A_STEP", 5)
    data = film(tmp_path / name, noise(40), **VIDEOS[name]).read_bytes()
    for seed in range(ROUNDS):
        spoilt = damaged(data, Random(seed))
        arriving = containers.ArrivingVideo()
        for start in range(0, len(spoilt), 777):
            arriving.add(spoilt[start : start + 777])
        assert arriving.find_defect() == containers.find_defect(io.BytesIO(spoilt))


@pytest.mark.parametrize(
    ("name", "second"),
    [(name, VIDEOS[name]) for name in ("a.mp4", "b.mp4", "a.flv", "a.wmv")]
    + [
        ("a.ts", {"muxer": {"mpegts_start_pid": "300"}}),
        ("a.ts", {"muxer": {"mpegts_start_pid": "300", "mpegts_service_id": "7"}}),
        ("a.ts", {"codec": "mpeg2video"}),
    ],
)
def test_a_second_video_that_ffmpeg_would_leave_out_is_reported(detector, name, second):
    first = film(name, noise(12), **VIDEOS[name]).read_bytes()
    joined = first + film(name, noise(12), **second).read_bytes()
    Path(name).write_bytes(joined)
    for source in (name, joined):
        with pytest.raises(Error, match="another video is joined to it at byte"):
            frame_count(detector, source)


def test_programs_side_by_side_are_not_joined_videos(detector):
    other = {"mpegts_start_pid": "300", "mpegts_service_id": "7", "mpegts_pmt_start_pid": "301"}
    one, two = (film("a.ts", noise(12), muxer=muxer).read_bytes() for muxer in ({}, other))
    mixed = b"".join(data[at : at + 188] for at in range(0, len(one), 188) for data in (one, two))
    assert containers.find_defect(io.BytesIO(mixed)) is None


def test_a_stream_of_fragments_may_repeat_its_header(detector):
    data = film("b.mp4", noise(12), **VIDEOS["b.mp4"]).read_bytes()
    first, last = data.index(b"moof") - 4, data.rindex(b"moof") - 4
    assert frame_count(detector, data[:last] + data[:first] + data[last:]) > 0


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_frames_that_outgrow_the_limit_name_its_variable(detector, codec, monkeypatch, caplog):
    monkeypatch.setenv("GRAPHRT_MAX_PICTURE_PIXELS", "20000")
    small = film("a.ts", noise(12), codec).read_bytes()
    large = film("a.ts", reds(3, size=(208, 208)), codec).read_bytes()
    assert frame_count(detector, small + large + small) >= 22
    assert "over the limit of 20,000 pixels; GRAPHRT_MAX_PICTURE_PIXELS raises it" in caplog.text
