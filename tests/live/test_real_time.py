"""Sources that cannot wait. The servers go step by step with the tests, so that nothing depends on speed."""

import base64
import itertools
import json
import os
import signal
import socket
import threading
from pathlib import Path

import av
import pytest

from graphrt import Detector, FileError
from graphrt.detect.addresses import without_secrets
from graphrt.detect.live import connecting, feed
from support.commands import graphrt, records, running, wait_until
from support.detectors import picture
from support.serving import MOTION_JPEG, as_jpeg, serving
from support.videos import film, noise, packets, reds

JPEGS = [as_jpeg(pixels) for pixels in reds(50)]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(feed, "_FIRST_PAUSE_SECONDS", 0.01)


def number_shown(found):
    return pytest.approx((256 * found.confidence[0] - 40) / 4, abs=0.5)


def endless(request):
    request.begin(MOTION_JPEG)
    for jpeg in itertools.cycle(JPEGS):
        request.send_part(jpeg)
        if request.ended.wait(0.01):
            return


# The decoder of H.264 holds two frames back, to put them in order.
@pytest.mark.parametrize(
    ("codec", "stride", "newest"), [("mjpeg", 1, 49), ("mjpeg", 5, 45), ("h264", 1, 47), ("h264", 5, 45)]
)
def test_a_slow_taker_gets_the_newest_frame_under_its_true_number(codec, stride, newest, monkeypatch, caplog):
    monkeypatch.setattr(connecting, "_DOWNLOAD_SECONDS", 0)
    monkeypatch.setattr(connecting, "_PATIENCE_SECONDS", 0)
    video = film("a.ts", reds(50), rate=10).read_bytes()
    halt = packets("a.ts")[15].pos
    has_first = threading.Event()

    def answer(request):
        if request.number > 1:
            request.ended.wait()
        elif codec == "mjpeg":
            request.begin(MOTION_JPEG)
            for number, jpeg in enumerate(JPEGS):
                request.send_part(jpeg)
                if number == 10:
                    has_first.wait(60)
        else:
            request.begin({})
            request.wfile.write(video[:halt])
            has_first.wait(60)
            request.wfile.write(video[halt:])

    with serving(answer) as server:
        stream = Detector("d.yaml").stream(f"http://{server.host}/", vid_stride=stride, timeout=100)
        first = next(stream)
        has_first.set()
        wait_until(lambda: len(server.requests) == 2)  # So all of the first answer has been collected.
        second = next(stream)
    stream.close()
    assert (first.frame % stride, number_shown(first)) == (0, first.frame)
    assert (second.frame, number_shown(second)) == (newest, newest)
    wanted = newest // stride + 1
    assert f"dropped {wanted - 2} of {wanted} frame(s)" in caplog.text


@pytest.mark.parametrize(
    ("headers", "patience", "ends", "is_whole"),
    [
        ({}, 1000, True, True),
        ({}, 1000, False, True),
        ({}, 0, True, False),
        ({"ETag": '"1"'}, 0, True, True),
        ({"Accept-Ranges": "bytes"}, 0, True, True),
        ({"Content-Disposition": "attachment; filename=a.ts"}, 0, True, True),
    ],
)
def test_a_slow_download_loses_frames_only_once_they_are_late(headers, patience, ends, is_whole, monkeypatch, caplog):
    monkeypatch.setattr(connecting, "_DOWNLOAD_SECONDS", -1)
    monkeypatch.setattr(connecting, "_PATIENCE_SECONDS", patience)
    video = film("a.ts", reds(50), rate=10).read_bytes()
    halt = packets("a.ts")[15].pos
    has_first = threading.Event()

    def answer(request):
        request.begin({"Transfer-Encoding": "chunked", **headers})
        request.send_chunk(video[:halt])
        has_first.wait(60)
        request.send_chunk(video[halt:])
        if not ends:
            request.ended.wait()
        request.send_chunk(b"")

    before = set(threading.enumerate())
    with serving(answer) as server:
        stream = Detector("d.yaml").stream(f"http://{server.host}/", timeout=100)
        found = [next(stream)]
        has_first.set()
        if ends:
            wait_until(lambda: all(thread.name != "graphrt feed" for thread in set(threading.enumerate()) - before))
        found += itertools.islice(stream, None if ends else 39)
    stream.close()
    numbers = [each.frame for each in found]
    in_the_file = [each.confidence[0] for each in Detector("d.yaml").stream("a.ts")]
    assert [each.confidence[0] for each in found] == [in_the_file[number] for number in numbers]
    assert numbers[-1] == (49 if ends else 39)
    assert (numbers == list(range(len(found)))) == is_whole
    assert ("pipe it in with curl" in caplog.text) == (not headers)


def test_a_length_that_stands_for_endless_makes_no_file(monkeypatch):
    monkeypatch.setattr(connecting, "_DOWNLOAD_SECONDS", -1)
    video = film("a.ts", reds(50), rate=10).read_bytes()

    def answer(request):
        request.begin({"Content-Length": 2**31 - 1})
        request.wfile.write(video)

    with serving(answer) as server:  # A file would fail as cut short.
        assert any(found.frame > 50 for found in Detector("d.yaml").stream(f"http://{server.host}/"))


@pytest.mark.parametrize(
    "header",
    [
        b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: SIZE\r\n\r\n",
        b"\r\n--frame\r\nContent-Type: image/jpeg\r\n\r\n",
        b"--frame\nContent-type: image/jpg\n\n",
        b"frame\r\nContent-Type: image/jpeg\r\nContent-Length: SIZE\r\n\r\n",
    ],
)
def test_motion_jpeg_is_read_as_cameras_write_it_and_a_cut_frame_is_not(header):
    whole = as_jpeg(noise(1)[0])
    cut = as_jpeg(noise(1)[0][:, :32])

    def answer(request):
        request.begin(MOTION_JPEG)
        for jpeg in (whole, whole, whole):
            request.wfile.write(header.replace(b"SIZE", b"%d" % len(jpeg)) + jpeg)
        request.wfile.write(header.replace(b"SIZE", b"%d" % len(cut)) + cut[:-300])

    with serving(answer) as server:
        stream = Detector("d.yaml").stream(f"http://{server.host}/")
        assert [found.width for found in itertools.islice(stream, 4)] == [64] * 4
        stream.close()


def test_a_stall_and_refusals_are_outlasted_with_growing_pauses(caplog):
    def answer(request):
        if request.number in (2, 3):
            request.begin({"Content-Length": 0}, status=503)
            return
        request.begin(MOTION_JPEG)
        for jpeg in JPEGS[:3] if request.number == 1 else map(as_jpeg, reds(3, size=(20, 30))):
            request.send_part(jpeg)
        request.ended.wait()

    with serving(answer) as server:
        stream = Detector("d.yaml").stream(f"http://{server.host}/", timeout=1)
        assert next(found for found in stream if found.width == 30).frame >= 3
    stream.close()
    assert "timed out" in caplog.messages[0]
    assert "the server answered 503" in caplog.messages[1]
    assert [message.split()[-2] for message in caplog.messages[:3]] == ["0.01", "0.02", "0.04"]


def test_files_come_first_and_endless_sources_take_turns():
    picture("a.png")
    before = set(threading.enumerate())
    with serving(endless) as server:
        addresses = [f"http://{server.host}/?token={token}" for token in ("one", "two")]
        stream = Detector("d.yaml").stream(*addresses, "a.png")
        assert next(stream).source == "a.png"
        lacking = {f"http://{server.host}/?token=***", f"http://{server.host}/?token=***#2"}
        while lacking:
            lacking.discard(next(stream).source)
        threads = [thread for thread in set(threading.enumerate()) - before if thread.name == "graphrt feed"]
        assert len(threads) == 2
        del stream
        wait_until(lambda: not any(thread.is_alive() for thread in threads))


@pytest.mark.parametrize(("number", "output"), [(signal.SIGINT, "out.jsonl"), (signal.SIGTERM, "out.json")])
def test_a_signal_in_a_stall_leaves_whole_files_without_the_password(number, output):
    def answer(request):
        if request.headers["Authorization"] != "Basic " + base64.b64encode(b"me:hunter/2").decode():
            request.begin({"WWW-Authenticate": 'Basic realm="camera"', "Content-Length": 0}, status=401)
            return
        request.begin(MOTION_JPEG)
        while not (list(Path("drawn").glob(".*")) or request.ended.wait(0.05)):
            request.send_part(JPEGS[0])
        request.ended.wait()

    with serving(answer) as server:
        address = f"http://me:hunter%2F2@{server.host}/door.mjpg?sig=hunter"
        with running("d.yaml", address, "-o", output, "--draw", "drawn", "--timeout", "1000") as job:
            wait_until(lambda: list(Path("drawn").glob(".*")))
            if output == "out.jsonl":
                wait_until(lambda: Path(output).read_text().endswith("\n"))
            job.send_signal(number)
            _, messages = job.communicate()
    assert job.returncode == 128 + number
    text = Path(output).read_text()
    results = records(text) if output == "out.jsonl" else json.loads(text)["images"]
    (drawing,) = Path("drawn").iterdir()
    assert drawing.name == f"127-0-0-1-{server.server_port}-door.mp4"
    with av.open(drawing) as container:
        assert len(list(container.decode())) == len(results) > 0
    assert sorted(os.listdir()) == ["d.yaml", "drawn", output]
    assert "hunter" not in text + messages.decode()
    assert b"frame(s) to keep up" in messages


def test_a_closed_stdout_ends_the_job_and_keeps_the_drawing():
    with (
        serving(endless) as server,
        running("d.yaml", f"http://{server.host}/", "--format", "jsonl", "--draw", "drawn") as job,
    ):
        lines = [json.loads(job.stdout.readline()) for _ in range(3)]
        job.stdout.close()
        assert b"Traceback" not in job.stderr.read()
    assert [line["frame"] - line["dropped"] for line in lines] == [0, 1, 2]
    with av.open(next(Path("drawn").iterdir())) as container:
        times = [frame.time for frame in container.decode()]
    assert times[2] - times[0] == pytest.approx(lines[2]["time"] - lines[0]["time"], abs=0.001)


def test_a_first_connection_that_fails_is_an_error_that_hides_the_password():
    def answer(request):
        if "slow" in request.path:
            request.ended.wait()
        request.begin({"Content-Length": 0}, status=404)

    with serving(answer) as server, socket.create_server(("127.0.0.1", 0)) as listener:
        login = f"me:hunter2@{server.host}"
        silent = f"me:hunter2@127.0.0.1:{listener.getsockname()[1]}"
        for address, message in [
            (f"http://{login}/?sig=hunter2", "the server answered 404 Not Found"),
            (f"http://{login}/slow", "timed out"),
            (f"rtsp://{silent}/slow", "timed out"),
            (f"https://{login}/", "cannot connect"),
            (f"RTSP://{login}/", "cannot read the video"),
            (f"ftp://{login}/", "an address must start with"),
            (f"rtsp://me:hunter2/x@{server.host}/", "its host or port is not valid"),
        ]:
            result = graphrt("run", "d.yaml", address, "--debug", "--timeout", 0.2 if "slow" in address else 10)
            assert (result.exit_code, message in result.stderr) == (1, True), result.stderr
            assert "hunter2" not in result.output
        for misplaced in ([f"rtsp://{login}/", "a.png"], ["d.yaml", f"rtsp://{login}/", "--tensors", "colour"]):
            result = graphrt("run", *misplaced, "--debug")
            assert (result.exit_code, "hunter2" in result.output) == (2, False)


@pytest.mark.parametrize(
    "arguments",
    [
        ["rtsp:/me:hunter2@host/live"],
        ["me:hunter2@host/live"],
        ["source=rtsp://me:hunter2@host/live"],
        ["--conf", "rtsp://me:hunter2@host/live"],
        ["a.png", "--output", "rtsp://me:hunter2@host/live"],
    ],
)
def test_a_mistyped_or_misplaced_address_hides_its_password(arguments):
    result = graphrt("run", "d.yaml", *arguments)
    assert "***@host/live" in result.stderr
    assert "hunter2" not in result.output


@pytest.mark.parametrize(
    "arguments",
    ["{}", "inspect d.yaml {}", "ops Conv {}", "bench d.yaml --threads={}", "convert d.yaml --shape {} a.onnx"],
)
def test_so_does_one_that_is_given_to_another_command_or_as_one(arguments):
    result = graphrt(*arguments.format("rtsp://me:hunter2@host/live").split())
    assert result.exit_code == 2
    assert "***@host/live" in result.stderr
    assert "hunter2" not in result.output


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://host:554/live/1", "rtsp://host:554/live/1"),
        ("rtsp://me:p@ss/w#rd@host/live", "rtsp://***@host/live"),
        ("rtsp://me:why?not@host/live", "rtsp://***"),
        ("http://token@host/a", "http://***@host/a"),
        ("http://host/a@2x.png", "http://host/a@2x.png"),
        ("http://host/?channel=2&pwd=12&sig=abc&bare#part", "http://host/?channel=2&pwd=***&sig=***&***"),
        ("rtsp://host/user=me&password=a/b&channel=1", "rtsp://host/user=me&password=***&channel=1"),
    ],
)
def test_secrets_are_hidden(address, shown):
    assert without_secrets(address) == shown


def test_a_cameras_number_opens_its_device(monkeypatch):
    """With a file of raw frames in the place of the driver."""
    film("raw.y4m", reds(1) * 5, "rawvideo")
    opened = []
    really_open = av.open

    def open_file(device, mode, *, format, **_):
        opened.append((device, format))
        return really_open("raw.y4m")

    monkeypatch.setattr(av, "open", open_file)
    monkeypatch.setattr(os.path, "exists", lambda path: path == "/dev/video7")
    detector = Detector("d.yaml")
    for name in (7, "7"):
        found = next(detector.stream(name))
        assert (found.source, found.width, number_shown(found)) == (str(name), 64, 0)
    assert set(opened) == {("/dev/video7", "v4l2")}
    with pytest.raises(FileError, match="no camera at /dev/video8"):
        next(detector.stream(8))
