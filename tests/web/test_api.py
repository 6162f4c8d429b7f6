import base64
import dataclasses
import io
import tempfile
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import ExifTags, Image

from jaxleaf.inference.classifier import Scores
from jaxleaf.inference.heatmaps import heatmaps, overlay
from jaxleaf.inference.model import Model
from jaxleaf.photos.preprocess import preprocess
from jaxleaf.web import answering, uploads
from tests.web.support import (
    UNKNOWN,
    UNSURE,
    ByColour,
    ask,
    begin,
    connect,
    form,
    plain,
    post,
    reply,
    saved,
    textured,
)

PHOTO = ("leaf.png", plain())


def turned_jpeg(size):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(textured(size), "JPEG", exif=exif, comment="a private remark")


def opened(uri):
    return Image.open(io.BytesIO(base64.b64decode(uri.removeprefix("data:image/jpeg;base64,"))))


def test_answers_equal_predicts(serving, run, photos, tmp_path, monkeypatch):
    # Timing decides which photos share a batch, and some CPUs round by the size of the batch.
    def each_alone(model, images):
        parts = [scores(model, image[None]) for image in images]
        return Scores(*map(np.concatenate, zip(*parts, strict=True)))

    scores = Model.scores
    monkeypatch.setattr(Model, "scores", each_alone)
    files = [(path.name, path.read_bytes()) for path in sorted(photos.rglob("*.png"))[::3]]
    files += [
        ("turned.jpg", turned_jpeg((3000, 1500))),
        ("葉 é.heic", saved(textured((64, 48)), "HEIF")),
        ("scan.tif", saved(textured((64, 48)), "TIFF", compression="tiff_lzw")),
        ("raw.dng", saved(textured((64, 48)), "TIFF")),
        ("cut.jpg", turned_jpeg((300, 150))[:1500]),
        ("empty.jpg", b""),
    ]
    for name, content in files:
        (tmp_path / name).write_bytes(content)
    model = run.model
    expected = model.predict([tmp_path / name for name, _ in files])

    status, answers = post(serving(model), files)
    assert status == 200
    assert [answer["status"] for answer in answers[-3:]] == ["unreadable"] * 3
    for answer, prediction, (name, _) in zip(answers, expected, files, strict=True):
        assert answer == dataclasses.asdict(prediction) | {"path": name}


def test_the_heatmap_is_the_models_own(serving, run):
    model, photo = run.model, textured((96, 64))
    _, [answer] = post(serving(model), [("a.png", saved(photo))], "?heatmaps=true")
    heat = heatmaps(model, preprocess(photo, model.image_size)[None])[0]
    expected = Image.open(io.BytesIO(saved(overlay(photo, heat), "JPEG", quality=85)))
    np.testing.assert_array_equal(opened(answer["heatmap"]), expected)


def test_pictures_are_small_upright_and_bare(port):
    _, [answer, bad] = post(port, [("a.jpg", turned_jpeg((2048, 1024))), ("b", b"")], "?heatmaps=1")
    picture = opened(answer["photo"])
    assert picture.size == (256, 512)
    assert not {"exif", "comment"} & set(picture.info)
    assert answer["heatmap"] is None  # this classifier, like an ONNX file, has no network
    assert bad.keys() == answer.keys()


def test_statuses(port):
    _, answers = post(port, [PHOTO, ("b", plain(UNSURE)), ("c", plain(UNKNOWN)), ("d", b"text")])
    assert [answer["status"] for answer in answers] == ["ok", "unsure", "unknown", "unreadable"]


def test_clients_share_batches_and_get_their_own_answers(serving):
    batches = []

    class Slow(ByColour):
        def scores(self, images):
            batches.append(len(images))
            time.sleep(0.03)
            return super().scores(images)

    port = serving(Slow())

    def red_share(red):
        _, [answer] = post(port, [(f"{red}.png", plain((red, 99, 99)))])
        return answer["path"], answer["probabilities"]["red"]

    with ThreadPoolExecutor(16) as clients:
        answers = list(clients.map(red_share, range(96)))
    assert answers == [(f"{red}.png", (red + 1) / (red + 201)) for red in range(96)]
    assert sum(batches) == 96 > len(batches)


def test_health_answers_while_the_model_is_busy(serving):
    busy, done = threading.Event(), threading.Event()

    class Busy(ByColour):
        def scores(self, images):
            busy.set()
            assert done.wait(60)
            return super().scores(images)

    port = serving(Busy())
    with ThreadPoolExecutor() as client:
        waiting = client.submit(post, port, [PHOTO])
        assert busy.wait(60)
        assert ask(port, "/health") == (200, {"status": "ok"})
        done.set()
    assert waiting.result()[0] == 200


def test_openapi_describes_the_upload_and_no_page_of_it_is_served(port):
    operation = ask(port, "/openapi.json")[1]["paths"]["/predict"]["post"]
    assert operation["requestBody"]["content"]["multipart/form-data"]["schema"]["required"] == [
        "files"
    ]
    assert set(operation["responses"]) == {"200", "4XX"}
    assert ask(port, "/docs")[0] == ask(port, "/redoc")[0] == 404


def test_bad_requests_are_told_why(port, caplog):
    body, headers = form([PHOTO])
    huge = saved(Image.new("1", (9000, 8000)))
    cases = [
        (form([("notes.jpg", b"text")]), 422, "Cannot read notes.jpg: it is empty, or not a JPEG"),
        (form([]), 422, "no file"),
        (form([PHOTO], field="file"), 422, "`file` was not expected"),
        (form(["leaf.jpg"]), 422, "text, not a file. With curl, add an @"),
        (form([PHOTO] * 101), 400, "number of files is 100"),
        (form([PHOTO, ("map.png", huge)]), 413, "map.png has more than 65 megapixels"),
        ((plain(), {"Content-Type": "image/png"}), 415, "multipart/form-data"),
        ((body, {"Content-Type": "multipart/form-data"}), 400, "boundary"),
        ((plain(), headers), 400, "malformed"),
        ((body[:-60], headers), 400, "cut short"),
    ]
    for request, status, words in cases:
        answer = ask(port, "/predict", *request)
        assert answer[0] == status and words in answer[1]["detail"], answer
    status, refusal = post(port, [PHOTO], "?heatmaps=perhaps")
    assert status == 422 and refusal["detail"].startswith("`heatmaps`")
    assert len(post(port, [PHOTO] * 100)[1]) == 100
    assert not caplog.records


def test_an_oversized_upload_is_refused_however_it_is_sent(port):
    body, headers = form([("big.jpg", bytes(uploads.MAX_BYTES + 20_000_000))])
    with connect(port) as connection:
        begin(connection, body, headers, sent=0)
        at_once = reply(connection)
    assert at_once[0] == 413 and "64 MB" in at_once[1]["detail"]
    assert ask(port, "/predict", body, {**headers, "Connection": "close"}) == at_once
    assert ask(port, "/predict", iter([body]), headers) == at_once


def test_stalled_uploads_hold_up_no_small_one_and_lose_their_places(serving, monkeypatch, caplog):
    monkeypatch.setattr("jaxleaf.web.app.LARGE_AT_ONCE", 1)
    port, large = serving(), form([("a.bmp", plain(format="BMP", size=(800, 800)))])
    with connect(port) as abandoned:
        begin(abandoned, *large, sent=1_500_000)
        assert post(port, [PHOTO])[0] == 200
    with connect(port) as stalled, monkeypatch.context() as patch:
        patch.setattr(uploads, "MAX_PAUSE_SECONDS", 0.2)
        begin(stalled, *large, sent=1_500_000)
        assert reply(stalled)[0] == 408
    assert ask(port, "/predict", *large)[0] == 200
    assert not caplog.records


def test_memory_is_bounded_under_large_uploads(serving, monkeypatch):
    monkeypatch.setattr("jaxleaf.web.app.LARGE_AT_ONCE", 2)
    port, (body, headers) = serving(), form([("a.png", plain() + bytes(10_000_000))])
    post(port, [PHOTO])
    tracemalloc.start()
    try:
        with ThreadPoolExecutor(16) as clients:
            replies = list(clients.map(lambda _: ask(port, "/predict", body, headers), range(16)))
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert {status for status, _ in replies} == {200}
    assert peak < 8 * len(body)  # of the 16 that were sent
    assert left < len(body)


def test_large_photos_are_decoded_one_at_a_time(port, monkeypatch):
    threads, decode = set(), answering.decode_photo

    def noting(*arguments):
        threads.add(threading.current_thread())
        time.sleep(0.02)
        return decode(*arguments)

    monkeypatch.setattr(answering, "_LARGE_PIXELS", 100)
    monkeypatch.setattr(answering, "decode_photo", noting)
    assert post(port, [PHOTO] * 4)[0] == 200
    assert len(threads) == 1


def test_nothing_is_spooled_to_disk(port, monkeypatch):
    spooled = []
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda x: spooled.append(x))
    tiff = saved(textured((64, 48)), "TIFF", compression="tiff_lzw")
    _, answers = post(port, [("a.bmp", plain(format="BMP", size=(800, 800))), ("b.tif", tiff)])
    assert all(answer["label"] for answer in answers)
    assert not spooled


def test_other_sites_are_kept_out(serving):
    port = serving(names=["Leaves.example"])
    for host in ("localhost:8000", "127.0.0.1", "[::1]:8000", "192.0.2.7:80", "leaves.example"):
        assert ask(port, "/model", headers={"Host": host})[0] == 200
    for host in ("other.example:8000", "localhost.example", "127.0.0.1.example"):
        status, refusal = ask(port, "/model", headers={"Host": host})
        assert status == 403 and "--allow_host" in refusal["detail"]
    body, headers = form([PHOTO])
    assert ask(port, "/predict", body, {**headers, "Sec-Fetch-Site": "cross-site"})[0] == 403
