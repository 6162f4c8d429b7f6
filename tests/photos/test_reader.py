import io
import pickle
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps

from jaxleaf.core.errors import UserError
from jaxleaf.photos.preprocess import preprocess
from jaxleaf.photos.reader import UnreadablePhotoError, decode_photo, read_photo

# Smooth, so that lossy formats keep it, and unlike any mirror image of itself.
PICTURE = Image.fromarray(np.random.default_rng(0).integers(30, 226, (3, 4, 3), np.uint8)).resize(
    (96, 64), Image.Resampling.BICUBIC
)
PIXELS = np.asarray(PICTURE)


def encode(image, file_format, **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def png(width, height, depth, colour_type, rows):
    def chunk(tag, body):
        return struct.pack(">I", len(body)) + tag + body + struct.pack(">I", zlib.crc32(tag + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + data + chunk(b"IEND", b"")


def difference(first, second):
    assert first.dtype == np.uint8
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


@pytest.fixture
def saved(tmp_path):
    def save(data, name="leaf.dat"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("mode", "file_format", "options", "tolerance"),
    [
        ("RGB", "JPEG", {"quality": 95}, 2),
        ("RGB", "JPEG", {"quality": 95, "progressive": True}, 2),
        ("CMYK", "JPEG", {"quality": 95}, 2),
        (
            "RGB",
            "MPO",
            {"quality": 95, "save_all": True, "append_images": [PICTURE.rotate(180)]},
            2,
        ),
        ("RGB", "PNG", {}, 0),
        ("RGBA", "PNG", {}, 0),
        ("P", "PNG", {}, 0),
        ("P", "GIF", {}, 0),
        ("RGB", "WEBP", {"lossless": True}, 0),
        ("RGB", "AVIF", {"quality": 90}, 3),
        ("RGB", "HEIF", {"quality": 90}, 3),
        ("RGB", "TIFF", {"compression": "tiff_lzw"}, 0),
        ("CMYK", "TIFF", {}, 0),
        ("LAB", "TIFF", {}, 2),
        ("RGB", "BMP", {}, 0),
    ],
)
def test_formats_are_known_by_content(saved, mode, file_format, options, tolerance):
    image = PICTURE.quantize(256) if mode == "P" else PICTURE.convert(mode)
    expected = np.asarray(image.convert("RGB")) if mode == "P" else PIXELS  # the palette's colours
    path = saved(encode(image, file_format, **options))
    assert difference(read_photo(path), expected) <= tolerance
    with Image.open(path) as opened:
        np.testing.assert_array_equal(preprocess(opened, 40), preprocess(path, 40))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_orientation_is_applied_once(saved, file_format, orientation):
    tagged = PICTURE.copy()
    tagged.getexif()[ExifTags.Base.Orientation] = orientation
    expected = np.asarray(ImageOps.exif_transpose(tagged))
    path = saved(encode(PICTURE, file_format, exif=tagged.getexif().tobytes()))

    assert difference(read_photo(path), expected) < 5
    decoded = decode_photo(path)
    assert (decoded.height, decoded.width) == expected.shape[:2]
    with Image.open(path) as opened:
        for _ in range(2):  # the caller's image is left as it was
            np.testing.assert_array_equal(preprocess(opened, 40), preprocess(path, 40))


@pytest.mark.parametrize("size", [(1, 1), (7, 3), (97, 61), (1500, 20)])
@pytest.mark.parametrize(
    "options",
    [{"subsampling": x} for x in range(3)] + [{"progressive": True}, {"keep_rgb": True}],
    ids=str,
)
def test_a_plain_jpeg_has_pillows_pixels(saved, size, options):
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    data = encode(Image.fromarray(noise), "JPEG", **options)
    assert isinstance(decode_photo(saved(data)).picture, np.ndarray)
    flawed = data[:-2] + bytes(range(1, 99)) + data[-2:]  # as some cameras write
    for content in (data, data + b"a trailer", flawed):
        np.testing.assert_array_equal(read_photo(saved(content)), Image.open(io.BytesIO(content)))


def test_sixteen_bits_are_scaled_not_clipped(saved):
    deep = PIXELS.astype(np.uint16) << 8 | 0x80
    colour = png(96, 64, 16, 2, [row.astype(">u2").tobytes() for row in deep])
    np.testing.assert_array_equal(read_photo(saved(colour)), PIXELS)
    for file_format, dtype in [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2")]:
        grey = encode(Image.fromarray(deep[..., 0].astype(dtype)), file_format)
        np.testing.assert_array_equal(read_photo(saved(grey)), PIXELS[..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("image", "options", "expected"),
    [
        (Image.new("RGBA", (4, 4), (200, 0, 0, 0)), {}, (255, 255, 255)),
        (Image.new("RGBA", (4, 4), (0, 255, 0, 102)), {}, (153, 255, 153)),
        (Image.new("LA", (4, 4), (0, 102)), {}, (153, 153, 153)),
        (Image.new("RGB", (4, 4), (9, 9, 9)), {"transparency": (9, 9, 9)}, (255, 255, 255)),
        (Image.new("P", (4, 4), (9, 9, 9)), {"transparency": b"\x00"}, (255, 255, 255)),
        (Image.new("1", (4, 4), 1), {}, (255, 255, 255)),
    ],
)
def test_transparency_shows_white(saved, image, options, expected):
    assert (read_photo(saved(encode(image, "PNG", **options))) == expected).all()


@pytest.mark.parametrize("file_format", ["PNG", "JPEG"])
def test_colour_profiles(saved, file_format):
    pixels = read_photo(saved(encode(PICTURE, file_format)))
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"xXYZ").replace(b"bXYZ", b"rXYZ").replace(b"xXYZ", b"bXYZ")

    def read(profile):
        return read_photo(saved(encode(PICTURE, file_format, icc_profile=profile)))

    assert difference(read(swapped), pixels[..., ::-1]) < 0.5
    np.testing.assert_array_equal(read(srgb), pixels)
    np.testing.assert_array_equal(read(b"damaged"), pixels)


def test_large_jpeg_is_reduced_but_reports_its_full_size_and_time(saved):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "1970:01:02 00:00:05"
    path = saved(encode(PICTURE.resize((6000, 4000), Image.Resampling.NEAREST), "JPEG", exif=exif))
    decoded = decode_photo(path)
    assert decoded.image.size == (1000, 1500)
    assert (decoded.width, decoded.height, decoded.taken) == (4000, 6000, 86405)
    np.testing.assert_array_equal(preprocess(read_photo(path), 48), preprocess(path, 48))


@pytest.mark.parametrize("exif", [b"Exif\0\0junk", b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01"])
@pytest.mark.filterwarnings("ignore::UserWarning:PIL.TiffImagePlugin")  # as the reader sets
def test_damaged_tags_do_not_spoil_a_photo(saved, exif):
    assert difference(read_photo(saved(encode(PICTURE, "JPEG", exif=exif))), PIXELS) < 4


@pytest.mark.parametrize(
    ("data", "name", "reason"),
    [
        (b"", "a.jpg", "empty"),
        (b"<html>404</html>", "a.jpg", "not a JPEG"),
        (encode(PICTURE, "JPEG")[:-300], "a.jpg", "truncated"),
        (encode(PICTURE, "PNG")[:-300], "a.png", "truncated"),
        (encode(PICTURE, "PPM"), "a.jpg", "not a JPEG"),  # Pillow knows it; we do not enable it
        (encode(PICTURE, "EPS"), "a.jpg", "not a JPEG"),
        (encode(PICTURE, "TIFF"), "a.NEF", "raw file"),
        (encode(PICTURE.convert("F"), "TIFF"), "a.tif", "32-bit"),
        (png(23_000, 23_000, 8, 2, []), "a.png", "500 megapixels"),
        (png(99_000, 99_000, 8, 2, []), "a.png", "500 megapixels"),
        (png(20_000, 10_000, 8, 0, [])[:-20], "a.png", "truncated"),  # a phone's size is let in
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")  # as the reader sets
def test_unreadable_files_say_why(saved, data, name, reason):
    path = saved(data, name)
    with pytest.raises(UnreadablePhotoError, match=f"{name}: .*{reason}") as caught:
        read_photo(path)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert path.read_bytes() == data


def test_missing_file_is_unreadable(tmp_path):
    with pytest.raises(UnreadablePhotoError, match="no such file"):
        preprocess(tmp_path / "gone.jpg", 8)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA"])
def test_path_file_image_and_array_agree(saved, mode):
    image = PICTURE.convert(mode)
    if "A" in mode:
        image.putalpha(PICTURE.getchannel("B"))
    data = encode(image, "PNG")
    expected = preprocess(saved(data), 40)
    for photo in [
        str(saved(data)),
        io.BytesIO(data),
        image,
        np.asfortranarray(np.atleast_3d(image)),
    ]:
        np.testing.assert_array_equal(preprocess(photo, 40), expected)


def test_preprocess_keeps_the_edges_and_antialiases():
    stripes = np.zeros((40, 160), np.uint8)
    stripes[:, ::2] = stripes[:, :16] = 255
    row = preprocess(stripes, 20)[0, :, 0]
    assert row[0] == 255
    assert np.abs(row[3:-1] - 127.5).max() < 1


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (31, 47), (40, 40), (999, 90), (4100, 4100)])
def test_the_resize_is_pillows_but_for_rounding(shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    expected = np.asarray(Image.fromarray(pixels).resize((40, 40), Image.Resampling.BILINEAR))
    np.testing.assert_allclose(preprocess(pixels, 40).astype(int), expected, atol=1, rtol=0)


@pytest.mark.parametrize(
    ("photo", "message"),
    [
        (PIXELS / 255, "which value is white"),
        (PIXELS.astype(int), "which value is white"),
        (PIXELS.transpose(2, 0, 1), r"shape \(3, 64, 96\)"),
        (PIXELS[None], "not one photo"),
        (PIXELS[:0], "not one photo"),
        (None, "not NoneType"),
    ],
)
def test_ambiguous_arrays_are_refused(photo, message):
    with pytest.raises(UserError, match=message):
        preprocess(photo, 8)


def test_reading_imports_neither_jax_nor_tfds():
    code = "import sys, jaxleaf.photos.preprocess, jaxleaf.photos.sources; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jax", "tensorflow_datasets", "openpyxl"} & set(modules)
