"""A web server on the loopback interface, which plays a camera or a store of files."""

import io
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

MOTION_JPEG = {"Content-Type": "multipart/x-mixed-replace; boundary=frame"}


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.close_connection = True
        self.server.requests.append(self)
        self.number = len(self.server.requests)
        self.ended = self.server.ended
        with suppress(ConnectionError):
            self.server.answer(self)

    def begin(self, headers, status=200):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def send_file(self, data):
        self.begin({"Content-Length": len(data)})
        self.wfile.write(data)

    def send_chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def send_part(self, jpeg):
        self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg))

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer):
    """`answer` gets each Request. The server has `host`, with its port, and the `requests` so far."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Request) as server:
        server.answer = answer
        server.requests = []
        server.ended = threading.Event()
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.ended.set()
            server.shutdown()


def as_jpeg(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=95)
    return file.getvalue()
