"""Small video files, as recorders and editors write them."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from graphrt.formats.zoo import locate_sample

RATE = 25


class _Pipe:
    """A file in which the muxer cannot go back to fill in lengths, as in a live recording."""

    def __init__(self, file):
        self.write = file.write
        self.name = file.name


def noise(count):
    """Frames of one noisy picture that moves, so that every packet has some size."""
    pixels = np.random.default_rng(0).integers(0, 256, (48, 64 + count, 3), np.uint8)
    return [pixels[:, at : at + 64].copy() for at in range(count)]


def film(path, frames, codec="libx264", *, ticks=None, rate=RATE, live=False, sound_seconds=0, aspect=None, muxer=None):
    """`ticks` are the frames' times, in units of 1 / rate. `muxer` holds the container's options."""
    with (
        open(path, "wb") as file,
        av.open(_Pipe(file) if live else file, "w", container_options=muxer or {}) as container,
    ):
        options = {"g": "10"}
        if codec in ("mpeg2video", "mpeg4"):
            options |= {"bf": "2", "sc_threshold": "1000000000"}
        if codec == "libx264":
            options["x264-params"] = "b-adapt=0:bframes=3:scenecut=0"
        stream = container.add_stream(codec, rate, options=options)
        stream.height, stream.width = frames[0].shape[:2]
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        sound = container.add_stream("aac", 8000, layout="mono") if sound_seconds else None
        for tick, pixels in zip(ticks or range(len(frames)), frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts = tick
            frame.time_base = Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_seconds), np.float32), "fltp", "mono")
            silence.sample_rate = 8000
            silence.pts = 0
            container.mux(sound.encode(silence) + sound.encode())
    return Path(path)


def packets(path):
    with av.open(path) as container:
        return [packet for packet in container.demux(video=0) if packet.size]


def spoil_packet(path, number):
    """Overwrite one packet's data with zeros, and leave the container whole."""
    packet = bytes(packets(path)[number])
    data = path.read_bytes()
    assert data.count(packet) == 1
    path.write_bytes(data.replace(packet, bytes(len(packet))))


def set_display_matrix(path, a, b, c, d):
    """In an MP4's track header, where a player reads that the point (x, y) is shown at (a x + c y, b x + d y)."""
    data = bytearray(path.read_bytes())
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, *(value << 16 for value in (a, b, 0, c, d)))
    path.write_bytes(data)


def moving_codes(count):
    """Two QR codes that pass each other: the upper goes right and the lower left, 8 pixels a frame, and then back."""
    with Image.open(locate_sample("sample:qr_scene.png")) as scene:
        code = np.asarray(scene.convert("RGB").crop((25, 25, 155, 155)))
    for number in range(count):
        left = 8 * abs((number + 40) % 80 - 40)
        pixels = np.full((320, 464, 3), 255, np.uint8)
        pixels[15:145, left : left + 130] = code
        pixels[175:305, 320 - left : 450 - left] = code
        yield pixels


def reds(count, size=(48, 64)):
    """Flat frames whose red is 40 + 4 x their number."""
    return [np.full((*size, 3), (40 + 4 * number, 0, 0), np.uint8) for number in range(count)]
