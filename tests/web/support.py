"""A classifier whose answers a test can choose, and a plain HTTP client."""

import contextlib
import dataclasses
import http.client
import io
import json

import numpy as np
from PIL import Image
from urllib3 import encode_multipart_formdata

from jaxleaf.analysis.calibration import Calibration
from jaxleaf.inference.classifier import Classifier, Scores

SURE, UNSURE, UNKNOWN = (200, 20, 10), (100, 90, 10), (5, 5, 30)


@dataclasses.dataclass
class ByColour(Classifier):
    """Each class's probability is a channel's share of the light. Dark photos are unknown."""

    classes: tuple = ("red", "green", "blue")
    image_size: int = 8
    calibration: Calibration = dataclasses.field(default_factory=Calibration)
    drawn: bool = False

    def scores(self, images):
        light = images.mean(axis=(1, 2)) + 1
        return Scores(light / light.sum(axis=1, keepdims=True), 100 / light.sum(axis=1))


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def plain(colour=SURE, format="PNG", size=(48, 32)):
    return saved(Image.new("RGB", size, colour), format)


def textured(size):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)
    return Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST)


def form(files, field="files"):
    """Returns the body for a list of (name, content), and its headers."""
    body, content_type = encode_multipart_formdata([(field, file) for file in files])
    return body, {"Content-Type": content_type}


def connect(port):
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120))


def reply(connection):
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def ask(port, route, body=None, headers=()):
    """Reads only once it has sent everything. A body that is an iterator goes with no length."""
    with connect(port) as connection:
        connection.request("GET" if body is None else "POST", route, body, dict(headers))
        return reply(connection)


def post(port, files, query=""):
    return ask(port, f"/predict{query}", *form(files))


def begin(connection, body, headers, sent):
    """Declares the whole of a body, and sends its first bytes."""
    connection.request("POST", "/predict", body[:sent], {**headers, "Content-Length": len(body)})
