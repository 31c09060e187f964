"""What a service needs: pictures in memory, batches, and the manual's own service."""

import http.client
import io
import json
import re
import socket
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

import graphrt
from graphrt.formats.zoo import locate_sample
from support import ROOT
from support.detectors import RED, assert_same

SCENE = Path(locate_sample("sample:qr_scene.png"))


@pytest.fixture(scope="module")
def codes():
    return graphrt.Detector("codes", threads=2)


@pytest.fixture
def red(tmp_path):
    (tmp_path / "red.yaml").write_text(RED)
    return graphrt.Detector(tmp_path / "red.yaml", threads=2)


class Trickle(io.RawIOBase):
    """As a socket: it cannot seek, and gives less than is asked for."""

    def __init__(self, data):
        self._rest = io.BytesIO(data)

    def read(self, size):
        return self._rest.read(min(size, 5000))


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview, io.BytesIO, Trickle])
def test_a_file_in_memory_gives_what_its_path_gives(form, codes):
    found = codes(form(SCENE.read_bytes()))
    assert_same(found, codes(SCENE))
    assert (len(found), found.source) == (3, None)


def test_a_drawing_needs_neither_the_file_nor_the_buffer(codes):
    with SCENE.open("rb") as file:
        from_file = codes(file)
        assert not file.closed
    buffer = bytearray(SCENE.read_bytes())
    from_buffer = codes(buffer)
    buffer.clear()
    assert from_file.plot() == from_buffer.plot() == codes(SCENE).plot()


def used(file, then):
    getattr(file, then)()
    return file


class Asynchronous:
    async def read(self, size):
        return b""


@pytest.mark.parametrize(
    ("picture", "kind", "message"),
    [
        (b"", graphrt.FileError, "data is empty"),
        (b"photo.jpg", graphrt.FileError, "not a picture"),
        (SCENE.read_bytes()[:9000], graphrt.FileError, "cannot decode the picture"),
        (used(io.BytesIO(b"x"), "read"), graphrt.FileError, r"at its end and needs a seek\(0\)"),
        (used(io.BytesIO(b"x"), "close"), graphrt.FileError, "closed file"),
        (io.StringIO("x"), graphrt.InputError, "open as text"),
        (io.TextIOWrapper(io.BytesIO(SCENE.read_bytes()), "utf-8"), graphrt.InputError, "open as text"),
        (Asynchronous(), graphrt.InputError, "await"),
        ("http://me:secret@127.0.0.1/a.jpg", graphrt.FileError, "^(?!.*secret).*only `stream` opens an address"),
        (None, graphrt.InputError, "not a NoneType"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_picture(picture, kind, message, codes):
    with pytest.raises(kind, match=message):
        codes(picture)


def test_a_file_in_memory_is_held_to_the_limit(codes, monkeypatch):
    monkeypatch.setenv("GRAPHRT_MAX_FILE_BYTES", "6000")
    with pytest.raises(graphrt.FileError, match="at least 10,000 bytes, over the limit"):
        codes(Trickle(SCENE.read_bytes()))
    with pytest.raises(graphrt.FileError, match="has 6,001 bytes, over the limit"):
        codes(SCENE.read_bytes()[:6001])


def test_a_large_picture_is_copied_in_bands():
    pixels = np.random.default_rng(0).integers(0, 256, (2100, 2050, 3), np.uint8)
    np.testing.assert_array_equal(graphrt.detect.pictures.read_picture(Image.fromarray(pixels)), pixels)


def test_a_batch_equals_single_calls(codes):
    image = Image.open(SCENE)
    pictures = [SCENE, SCENE.read_bytes(), *(np.asarray(image.resize((side, 300))) for side in (1, 333, 500, 900))]
    not_yet_decoded = Image.open(SCENE)
    many = codes.batch([not_yet_decoded, not_yet_decoded, *pictures], conf=0.1)
    for found, picture in zip(many, [image, image, *pictures], strict=True):
        assert_same(found, codes(picture, conf=0.1))
    assert [found.source for found in many[1:4]] == [None, str(SCENE), None]


def test_a_batch_takes_any_iterable_of_pictures(red):
    stack = np.arange(20, dtype=np.uint8).reshape(20, 1, 1, 1) * np.ones((8, 8, 3), np.uint8)
    for pictures in (stack, iter(stack)):
        assert [256 * found.confidence[0] for found in red.batch(pictures)] == list(range(20))
    assert red.batch([]) == []


def test_an_iterator_may_reuse_its_picture(red):
    levels = list(range(20))
    pages = [Image.new("RGB", (8, 8), (level, 0, 0)) for level in levels]
    file = io.BytesIO()
    pages[0].save(file, "TIFF", save_all=True, append_images=pages[1:])

    def in_one_array():
        array = np.empty((8, 8, 3), np.uint8)
        for page in pages:
            array[:] = page
            yield array

    for pictures in (in_one_array(), ImageSequence.Iterator(Image.open(file))):
        many = red.batch(pictures)
        assert [256 * found.confidence[0] for found in many] == levels
        assert [found[:0].plot().getpixel((0, 0))[0] for found in many] == levels


@pytest.mark.parametrize("one", ["a.jpg", b"jpeg", np.zeros((8, 8, 3), np.uint8), Image.new("RGB", (8, 8))], ids=type)
def test_one_picture_is_no_batch(one, red):
    with pytest.raises(graphrt.InputError, match="takes a list of pictures"):
        red.batch(one)


@pytest.mark.parametrize(
    ("bad", "start"), [(b"x", "not a picture"), (b"", "the picture's"), ("no.jpg", "no.jpg: cannot")]
)
def test_an_error_names_its_picture(bad, start, red):
    with pytest.raises(graphrt.FileError, match=rf"^pictures\[2\]: {start}"):
        red.batch([SCENE, SCENE, bad, SCENE])


def test_pictures_run_in_turn_where_memory_is_short(red, monkeypatch):
    threads = set()
    monkeypatch.setattr("graphrt.detect.cores.available_bytes", lambda: 1000)
    monkeypatch.setattr("graphrt.detect.batches.detect_entry", lambda *_: threads.add(threading.current_thread()))
    red.batch([SCENE] * 4)
    assert threads == {threading.current_thread()}


def test_a_backbone_is_called_by_the_callers_thread_alone(tmp_path):
    (tmp_path / "tail.yaml").write_text(RED.replace("picture: {", "picture: {size: [40, 40], "))
    threads = []

    def backbone(x):
        threads.append(threading.current_thread())
        return [x]

    graphrt.Detector(tmp_path / "tail.yaml", backbone=backbone, threads=2, tile=400).batch([SCENE] * 2)
    assert set(threads) == {threading.current_thread()}


@pytest.fixture(scope="module")
def post():
    """Uploads to the manual's service."""
    uvicorn = pytest.importorskip("uvicorn")
    code = re.search(r"<!-- service.py -->\n```py\n(.*?)```", (ROOT / "docs/services.md").read_text(), re.S)[1]
    assert len(code.splitlines()) <= 20
    names = {}
    exec(compile(code, "service.py", "exec"), names)
    server = uvicorn.Server(uvicorn.Config(names["app"], log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()

        def upload(data, query=""):
            head = b'--boundary\r\nContent-Disposition: form-data; name="picture"; filename="a.png"\r\n\r\n'
            headers = {"Content-Type": "multipart/form-data; boundary=boundary"}
            connection = http.client.HTTPConnection(*address, timeout=60)
            connection.request("POST", f"/detect{query}", head + data + b"\r\n--boundary--\r\n", headers)
            response = connection.getresponse()
            answer = json.load(response)
            connection.close()
            return response.status, answer

        yield upload
        server.should_exit = True
        thread.join()


def test_the_manuals_service_detects(post, codes):
    status, answer = post(SCENE.read_bytes())
    assert (status, answer["width"], answer["height"]) == (200, 600, 400)
    assert [each["label"] for each in answer["detections"]] == ["qr_code"] * 3
    assert [each["box"] for each in answer["detections"]] == codes(SCENE).xyxy.tolist()
    assert len(post(SCENE.read_bytes(), "?conf=0.02")[1]["detections"]) > 3


def test_the_manuals_service_refuses_bad_requests(post):
    assert post(b"text") == (400, {"detail": "not a picture in a format that Pillow reads"})
    assert [post(data)[0] for data in (b"", SCENE.read_bytes()[:9000])] == [400, 400]
    assert [post(SCENE.read_bytes(), f"?conf={conf}")[0] for conf in ("-1", "nan", "high")] == [422] * 3
