"""Checks that delay and memory stay level while a source on the loopback interface is twice as fast as the detector.

Linux only. With --mediamtx it checks instead that tracking from that RTSP server survives the server's restart.
"""

import argparse
import itertools
import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import av

import graphrt

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.serving import MOTION_JPEG, as_jpeg, serving
from support.videos import film, moving_codes, packets

_FRAMES = list(moving_codes(80))  # After these the codes are back at their start.
_PARTS = 5
_MOST_ADDED_DELAY_SECONDS = 0.1
_MOST_ADDED_MEGABYTES = 10
_RTSP_RATE = 25
_PASSWORD = "not-to-be-seen"
_MEDIAMTX_SETTINGS = """
logLevel: error
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: no
hls: no
webrtc: no
srt: no
authInternalUsers: [{{user: me, pass: {password}, permissions: [{{action: publish}}, {{action: read}}]}}]
paths: {{codes: }}
"""


class _Sample(NamedTuple):
    seconds: float
    delay: float
    megabytes: float


@contextmanager
def _job(address: str, *flags: str, **streams: Any) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-m", "graphrt", "run", "codes", address, "--track", "--format", "jsonl", *flags]
    job = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"no_proxy": "127.0.0.1"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's background jobs ignore it.
        **streams,
    )
    try:
        yield job
    finally:
        job.kill()
        job.wait()


def _detectors_rate() -> float:
    stream = graphrt.Detector("codes").stream(_FRAMES * 3, track=True)
    times = [time.monotonic() for _ in stream]
    return 1 / statistics.median(later - earlier for earlier, later in itertools.pairwise(times))


def _encoded(codec: str, folder: Path) -> list[bytes]:
    if codec == "mjpeg":
        return [as_jpeg(pixels) for pixels in _FRAMES]
    return [bytes(packet) for packet in packets(film(folder / "codes.h264", _FRAMES))]


def _megabytes(process: int) -> float:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def _shows_its_frame(record: dict[str, Any]) -> bool:
    """The delay is measured by the frame's number, so that must be true. The upper code's place tells."""
    upper = min(record["detections"], key=lambda found: found["box"][1])
    left = 8 * abs((record["frame"] + 40) % 80 - 40)
    return bool(abs((upper["box"][0] + upper["box"][2]) / 2 - (left + 65)) < 4)


def _check_level(seconds: float, codec: str, folder: Path) -> bool:
    rate = 2 * _detectors_rate()
    encoded = _encoded(codec, folder)
    starts = []

    def answer(request: Any) -> None:
        request.begin(MOTION_JPEG if codec == "mjpeg" else {"Content-Type": "video/h264"})
        send = request.send_part if codec == "mjpeg" else request.wfile.write
        starts.append(time.monotonic())
        for number, data in enumerate(itertools.cycle(encoded)):
            time.sleep(max(0, starts[0] + number / rate - time.monotonic()))
            send(data)

    samples = []
    misplaced = 0
    with serving(answer) as server, _job(f"http://{server.host}/") as job:
        for record in map(json.loads, job.stdout):
            now = time.monotonic() - starts[0]
            if now >= seconds:
                break
            # From when the frame was due, so that a server which is kept waiting counts too.
            samples.append(_Sample(now, now - record["frame"] / rate, _megabytes(job.pid)))
            misplaced += not _shows_its_frame(record)
        else:
            sys.exit("the job ended early")

    print(f"{codec} at {rate:.0f} frames/s: {len(samples)} run, {record['dropped']} dropped, {misplaced} misnumbered")
    print("until s  median delay ms  longest ms  memory MB")
    delays = []
    memories = []
    for number, group in itertools.groupby(samples, lambda sample: int(_PARTS * sample.seconds / seconds)):
        part = list(group)
        delays.append(statistics.median(sample.delay for sample in part))
        memories.append(max(sample.megabytes for sample in part))
        longest = max(sample.delay for sample in part)
        print(
            f"{(number + 1) * seconds / _PARTS:7.0f}{1000 * delays[-1]:17.1f}{1000 * longest:12.1f}{memories[-1]:11.1f}"
        )
    return (
        record["dropped"] > 0
        and misplaced == 0
        and max(delays) - delays[0] < _MOST_ADDED_DELAY_SECONDS
        and max(memories) - memories[0] < _MOST_ADDED_MEGABYTES
    )


def _publish(address: str, is_up: threading.Event, stop: threading.Event) -> None:
    while not stop.wait(0.1):  # Until the server listens.
        with suppress(av.FFmpegError), av.open(address, "w", "rtsp", options={"rtsp_transport": "tcp"}) as container:
            stream = container.add_stream("libx264", _RTSP_RATE, options={"tune": "zerolatency", "g": "25"})
            stream.height, stream.width = _FRAMES[0].shape[:2]
            for number, pixels in enumerate(itertools.cycle(_FRAMES)):
                frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
                frame.pts = number
                container.mux(stream.encode(frame))
                is_up.set()
                if stop.wait(1 / _RTSP_RATE):
                    return


@contextmanager
def _rtsp_camera(mediamtx: str, settings: Path, address: str) -> Iterator[None]:
    is_up = threading.Event()
    stop = threading.Event()
    publisher = threading.Thread(target=_publish, args=(address, is_up, stop))
    server = subprocess.Popen([mediamtx, settings], cwd=settings.parent)
    publisher.start()
    try:
        if not is_up.wait(30):
            sys.exit("the server takes no stream")
        yield
    finally:
        server.kill()
        server.wait()
        stop.set()
        publisher.join()


def _check_restart(mediamtx: str, folder: Path) -> bool:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = folder / "mediamtx.yml"
    settings.write_text(_MEDIAMTX_SETTINGS.format(port=port, password=_PASSWORD))
    address = f"rtsp://me:{_PASSWORD}@127.0.0.1:{port}/codes"
    with ExitStack() as stack:
        with _rtsp_camera(mediamtx, settings, address):
            job = stack.enter_context(_job(address, "--draw", str(folder), stderr=subprocess.PIPE))
            before = list(itertools.islice(job.stdout, 100))
        time.sleep(2)
        with _rtsp_camera(mediamtx, settings, address):
            after = list(itertools.islice(job.stdout, 100))
            job.send_signal(signal.SIGINT)
            after += job.stdout
            messages = job.stderr.read()
            status = job.wait()
    print(messages, end="")
    records = [json.loads(line) for line in before + after]
    ids = {found["tracker_id"] for record in records[:100] for found in record["detections"]}
    with av.open(next(folder.glob("*.mp4"))) as container:
        drawn = sum(1 for _ in container.decode())
    print(f"{len(before)} frames with ids {sorted(ids)}, then {len(after)} more; {drawn} drawn; exit status {status}")
    is_secret = _PASSWORD not in "".join([*before, *after, messages])
    return ids == {1, 2} and "connected again" in messages and drawn == len(records) and status == 130 and is_secret


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--codec", choices=["mjpeg", "h264"], default="mjpeg")
    parser.add_argument("--mediamtx", metavar="PROGRAM", help="version 1.17, as conda-forge has it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.mediamtx:
            has_passed = _check_restart(options.mediamtx, Path(folder))
        else:
            has_passed = _check_level(options.seconds, options.codec, Path(folder))
    if not has_passed:
        sys.exit("failed")
    print("passed")


if __name__ == "__main__":
    main()
