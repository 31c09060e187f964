"""Pipes, downloads and iterables lose no frame, and open nothing that their content names."""

import io
import os
import threading
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from graphrt import Detector, Error
from graphrt.detect.live import incoming
from graphrt.detect.video import containers
from support.commands import graphrt, pipe_with, records, running, wait_until
from support.detectors import picture
from support.serving import as_jpeg, serving
from support.videos import film, noise, packets, reds


def run(*arguments):
    return graphrt("run", "d.yaml", *arguments, "--format", "jsonl")


def found_in(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.stderr
    return [{**record, "source": None} for record in records(result.stdout)]


def send_in_chunks(request, data):
    request.begin({"Transfer-Encoding": "chunked"})
    request.send_chunk(data)


@pytest.mark.parametrize(
    ("name", "muxer"),
    [("a.mp4", None), ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}), ("a.mkv", None), ("a.ts", None)],
)
def test_a_pipe_and_a_download_give_what_the_file_gives(name, muxer):
    data = film(name, reds(30), muxer=muxer).read_bytes()
    expected = found_in(name)
    assert len(expected) == 30
    assert found_in(pipe_with(data)) == expected

    def answer(request):
        if request.path == "/with%20length":
            request.send_file(data)
        elif request.path == "/chunks":
            send_in_chunks(request, data)
            request.send_chunk(b"")
        elif request.path == "/moved":
            request.begin({"Location": "/chunks", "Content-Length": 0}, status=302)
        else:
            request.begin({})
            request.wfile.write(data)

    with serving(answer) as server:
        for path in ("with length", "moved", "until-closed"):
            assert found_in(f"http://{server.host}/{path}") == expected


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_one_picture_is_read_as_its_file_is(suffix):
    exif = Image.Exif()
    exif[274] = 6  # It lies on its side.
    Image.fromarray(noise(1)[0]).save(f"a.{suffix}", exif=exif)
    data = Path(f"a.{suffix}").read_bytes()
    expected = found_in(f"a.{suffix}")
    assert (expected[0]["width"], expected[0]["height"]) == (48, 64)
    with serving(lambda request: request.send_file(data)) as server:
        assert found_in(pipe_with(data), f"http://{server.host}/b.{suffix}", "--draw", "drawn") == 2 * expected
    assert [Image.open(file).size for file in Path("drawn").iterdir()] == [(48, 64)] * 2


@pytest.mark.parametrize("form", ["BMP", "PPM", "MPO"])
def test_a_picture_is_one_frame_whatever_is_appended_to_it(form):
    image = Image.fromarray(noise(1)[0])
    preview = {"save_all": True, "append_images": [image.resize((16, 12))]} if form == "MPO" else {}
    image.save("picture", form, **preview)
    data = Path("picture").read_bytes()
    (expected,) = found_in("picture")
    assert found_in(pipe_with(data)) == [expected]
    in_a_row = found_in(pipe_with(data * 2, "row"))
    assert in_a_row == [expected | {"frame": 0, "time": 0}, expected | {"frame": 1, "time": 0.04}]


def test_the_standard_input_keeps_the_name_that_it_was_given():
    picture("a.png")
    with open("a.png") as file, running("d.yaml", "/dev/stdin", "--format", "jsonl", stdin=file) as job:
        assert [record["source"] for record in records(job.communicate()[0])] == ["/dev/stdin"]


def test_pictures_in_a_row_are_frames_and_may_change_their_size():
    data = b"".join(map(as_jpeg, reds(2) + reds(2, size=(21, 33))))
    found = found_in(pipe_with(data), "--draw", "drawn")
    assert [(record["frame"], record["width"]) for record in found] == [(0, 64), (1, 64), (2, 33), (3, 33)]
    with av.open("drawn/pipe.mp4") as container:
        assert [frame.width for frame in container.decode()] == [64] * 4


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_cut_is_a_failure_and_nothing_is_asked_for_again(name):
    data = film(name, noise(30)).read_bytes()
    half = data[: len(data) // 2]
    assert run(pipe_with(half)).exit_code == 1

    def answer(request):
        if request.path == "/chunks":
            send_in_chunks(request, half)
        else:
            request.begin({"Content-Length": len(data)})
            request.wfile.write(half)

    with serving(answer) as server:
        result = run(f"http://{server.host}/length", f"http://{server.host}/chunks")
    assert (result.exit_code, result.stderr.count("the download is cut short"), len(server.requests)) == (1, 2, 2)


@pytest.mark.parametrize(
    ("name", "muxer"),
    [("a.mkv", None), ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}), ("a.flv", None), ("a.ts", None)],
)
def test_a_live_recording_is_checked_to_its_end(name, muxer, monkeypatch):
    """It is many times as long as what is kept of it."""
    monkeypatch.setattr(incoming, "CHUNK_BYTES", 500)
    monkeypatch.setattr(incoming, "_HEAD_BYTES", 1000)
    monkeypatch.setattr(containers, "_REACH_BYTES", 2000)
    monkeypatch.setattr(containers, "_TS_PACKETS_IN_A_STEP", 5)
    data = film(name, noise(60), live=True, muxer=muxer).read_bytes()
    assert len(data) > 10_000
    assert len(found_in(pipe_with(data))) == 60
    result = run(pipe_with(data[: packets(name)[-5].pos + 15], "cut"))
    assert (result.exit_code, "cut short" in result.stderr) == (1, True)


def encoded(pixels, form, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, form, **options)
    return file.getvalue()


def widths_in(data, name="pipe"):
    result = run(pipe_with(data, name))
    return [record["width"] for record in records(result.stdout)], result


@pytest.mark.parametrize("between", [b"", b"\n", bytes(100)])
def test_pictures_in_a_row_may_be_of_any_formats(between, monkeypatch):
    monkeypatch.setattr(incoming, "CHUNK_BYTES", 37)
    forms = ["JPEG", "PNG", "BMP", "JPEG", "WEBP", "PPM", "AVIF", "AVIF", "PNG", "PPM", "BMP"]
    files = [encoded(noise(1)[0][:, : 20 + number], form) for number, form in enumerate(forms)]
    widths, result = widths_in(between.join(files))
    assert (widths, result.exit_code) == (list(range(20, 31)), 0)
    assert "skipped" not in result.stderr


def test_a_preview_that_was_stripped_does_not_hide_the_next_picture():
    pixels = noise(1)[0]
    photo = encoded(pixels, "MPO", save_all=True, append_images=[Image.fromarray(pixels[:12, :16])])
    stripped = photo[: photo.rindex(b"\xff\xd8\xff")]
    assert widths_in(stripped + as_jpeg(pixels[:, :30]) + photo)[0] == [64, 30, 64]


@pytest.mark.parametrize(
    ("middle", "widths", "status", "message"),
    [
        (b"a phone's own data " * 9, [64, 64], 0, "skipped bytes"),
        (as_jpeg(noise(1)[0])[:-500], [64, 64], 1, "frame 1: cannot decode"),
        (encoded(noise(1)[0][:, :30], "TIFF"), [64, 30], 0, "any pictures after it are not read"),
    ],
    ids=["other data", "cut", "TIFF"],
)
def test_what_is_lost_of_pictures_in_a_row_is_told(middle, widths, status, message):
    jpeg = as_jpeg(noise(1)[0])
    found, result = widths_in(jpeg + middle + jpeg)
    assert (found, result.exit_code, message in result.stderr) == (widths, status, True)


def test_a_picture_in_a_row_is_held_to_the_limit_on_files(monkeypatch):
    monkeypatch.setenv("GRAPHRT_MAX_FILE_BYTES", "2000")
    widths, result = widths_in(3 * as_jpeg(reds(1)[0]) + as_jpeg(noise(1)[0]))
    assert (widths, result.exit_code, "GRAPHRT_MAX_FILE_BYTES" in result.stderr) == ([64] * 3, 1, True)


def test_the_standard_input_gives_lines_before_it_ends():
    data = film("a.ts", noise(40)).read_bytes()
    Path("-").write_text("A file of this name is not what is meant.")
    with running("d.yaml", "-", "--format", "csv", "--timeout", "inf") as job:
        job.stdin.write(data)
        job.stdin.flush()
        assert job.stdout.readline().startswith(b"source,frame")
        assert job.stdout.readline().startswith(b"-,0,")
        job.stdin.close()
        assert len(job.stdout.readlines()) == 39
    assert job.returncode == 0


@pytest.mark.parametrize(
    ("data", "message"), [(b"", "it is empty"), (b"<html>", "a web page"), (b"words " * 99, "cannot read the video")]
)
def test_what_is_no_video_is_named(data, message):
    result = run(pipe_with(data))
    assert (result.exit_code, message in result.stderr) == (1, True)


def test_a_silent_pipe_times_out():
    os.mkfifo("pipe")
    result = run("pipe", "--timeout", "0.01")
    assert (result.exit_code, "pipe: timed out" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile {}\n",
        "ffconcat version 1.0\nfile a.ts\n",
    ],
)
def test_what_a_playlist_names_is_not_opened(playlist):
    video = film("a.ts", reds(5)).read_bytes()
    with serving(lambda request: request.send_file(video)) as named:
        data = playlist.format(f"http://{named.host}/a.ts").encode()
        Path("list.mp4").write_bytes(data)
        with serving(lambda request: request.send_file(data)) as server:
            result = run("list.mp4", pipe_with(data), f"http://{server.host}/list.m3u8")
    assert (result.stdout, named.requests) == ("", [])
    assert "3 of 3 source(s) failed" in result.stderr


def test_a_session_description_is_not_listened_to():
    data = b"v=0\r\nc=IN IP4 127.0.0.1\r\nm=video 45678 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
    result = run(pipe_with(data))
    assert (result.exit_code, "cannot read the video: Invalid data" in result.stderr) == (1, True)


def test_only_the_users_own_words_are_live():
    os.mkdir("in")
    os.mkfifo("in/pipe.mp4")
    assert "in/pipe.mp4: cannot read the video" in run("in").stderr
    picture("0/a.png")
    assert [record["source"] for record in records(run("0").stdout)] == ["0/a.png"]
    with serving(lambda request: request.send_file(b"")) as server, pytest.raises(Error, match="cannot read it"):
        next(Detector("d.yaml").stream([f"http://{server.host}/a.png"]))
    assert server.requests == []


@pytest.mark.parametrize("flags", [["--resume", "-o", "a.jsonl"], ["--cluster", "unused"]])
def test_what_needs_files_is_refused(flags):
    result = run("-", *flags)
    assert (result.exit_code, f"{flags[0]} is for files, but - is a live source" in result.stderr) == (2, True)


def test_a_stride_keeps_numbers_and_times():
    data = film("a.mkv", reds(10)).read_bytes()
    expected = found_in("a.mkv")[::4]
    assert found_in("a.mkv", pipe_with(data), "--vid-stride", 4, "--draw", "drawn") == 2 * expected
    for name in ("a.mp4", "pipe.mp4"):
        with av.open(f"drawn/{name}") as container:
            assert [frame.time for frame in container.decode()] == pytest.approx([0, 0.16, 0.32])


def test_a_job_with_a_stride_resumes():
    film("a.mkv", reds(10))
    run("a.mkv", "--vid-stride", 3, "-o", "a.jsonl")
    whole = Path("a.jsonl").read_text()
    Path("a.jsonl").write_text("".join(whole.splitlines(keepends=True)[:2]))
    assert "started with vid_stride 3, not 1" in run("a.mkv", "-o", "a.jsonl", "--resume").stderr
    run("a.mkv", "--vid-stride", 3, "-o", "a.jsonl", "--resume")
    assert Path("a.jsonl").read_text() == whole


def test_an_iterable_is_not_read_ahead():
    pixels = np.zeros((40, 40, 3), np.uint8)

    def reusing_one_array():
        for red in range(256):
            pixels[..., 0] = red
            yield pixels

    for number, found in enumerate(Detector("d.yaml").stream(reusing_one_array(), vid_stride=100)):
        assert found.frame == pixels[0, 0, 0] == 256 * found.confidence[0] == 100 * number
    assert number == 2


def test_a_picture_is_not_taken_for_its_rows():
    pixels = reds(1)[0]
    sources = pixels, Image.open(io.BytesIO(as_jpeg(pixels))), np.stack([pixels] * 2)
    found = [(found.frame, found.width) for found in Detector("d.yaml").stream(*sources)]
    assert found == [(None, 64), (None, 64), (0, 64), (1, 64)]


@pytest.mark.parametrize("option", [{"vid_stride": 0}, {"vid_stride": 1.5}, {"timeout": 0}, {"timeout": None}])
def test_a_wrong_option_is_named(option):
    with pytest.raises(Error, match=f"{next(iter(option))} is"):
        Detector("d.yaml").stream("a.mp4", **option)


def test_the_thread_that_waits_for_a_pipe_ends_with_its_stream():
    os.mkfifo("pipe")
    before = set(threading.enumerate())
    with open("pipe", "r+b", buffering=0) as pipe:
        pipe.write(b"".join(map(as_jpeg, noise(5))))
        stream = Detector("d.yaml").stream("pipe", timeout=200)
        assert next(stream).frame == 0
        (thread,) = [thread for thread in set(threading.enumerate()) - before if thread.name == "graphrt decoder"]
        del stream
        wait_until(lambda: not thread.is_alive())
