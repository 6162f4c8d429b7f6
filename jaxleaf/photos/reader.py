"""The one photo reader: any supported file, whatever its suffix, to upright 8-bit sRGB."""

import contextlib
import functools
import io
import os
import re
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, TypeGuard

import numpy as np
import pillow_heif
import simplejpeg
from jaxtyping import UInt8
from PIL import ExifTags, Image, ImageCms, ImageFile, UnidentifiedImageError

from jaxleaf.core.errors import UserError

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")  # JPEG covers MPO
MAX_PIXELS = 500_000_000  # the largest pixel-shift cameras make 400 million
REDUCED_SIDE = 720  # a large JPEG is decoded at 1/2, 1/4 or 1/8, but no smaller than this

# Most of these are TIFF files in which Pillow finds only a small preview.
RAW_SUFFIXES = (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2")
_PHOTO_NAME = re.compile(  # a browser may leave "?w=300" after the suffix
    r"\.(jpe?g|jpe|jfif|mpo|png|webp|avif|hei[cf]|hif|tiff?|bmp|gif|jp2|jxl)(\?.*)?$", re.IGNORECASE
)
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels; save it at a smaller size"

pillow_heif.register_heif_opener(thumbnails=False)
# Pillow's own limit would refuse the photos of a 200-megapixel phone.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # damaged tags, of no named file

PhotoFile = str | os.PathLike[str] | BinaryIO | bytes
Picture = Image.Image | UInt8[np.ndarray, "height width 3"]


class UnreadablePhotoError(UserError):
    """A file gives no picture. `reason` says why, without the file's name."""

    def __init__(self, photo: str, reason: str) -> None:
        super().__init__(photo, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot read {self.args[0]}: {self.reason}."


@dataclass(frozen=True)
class DecodedPhoto:
    picture: Picture  # upright sRGB; smaller than the photo if that is a large JPEG
    width: int  # upright, at full size
    height: int
    taken: float | None  # EXIF time, in seconds

    @property
    def image(self) -> Image.Image:
        picture = self.picture
        return picture if isinstance(picture, Image.Image) else Image.fromarray(picture)


def read_photo(path: PhotoFile) -> UInt8[np.ndarray, "height width 3"]:
    """Returns a photo's upright sRGB pixels. A large JPEG comes at a reduced size."""
    return np.array(decode_photo(path).picture)


def is_photo_file(photo: object) -> TypeGuard[PhotoFile]:
    """Whether this is a path, an open file or a file's content, and not pixels."""
    return isinstance(photo, str | os.PathLike | bytes) or hasattr(photo, "read")


def decode_photo(file: PhotoFile, size: int = 0) -> DecodedPhoto:
    """Decodes finely enough for a resize to `size`, or raises `UnreadablePhotoError`."""
    file = io.BytesIO(file) if isinstance(file, bytes) else file
    name = str(file if isinstance(file, str | os.PathLike) else getattr(file, "name", "the photo"))
    if name.lower().endswith(RAW_SUFFIXES):
        raise UnreadablePhotoError(name, "it is a camera's raw file; export it as JPEG or TIFF")
    try:
        with Image.open(file, formats=FORMATS) as image:
            width, height = image.size
            if width * height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, (max(size, REDUCED_SIDE),) * 2)
            stored_size = image.size
            if stored_size == (width, height) and (pixels := _plain_jpeg(image)) is not None:
                return DecodedPhoto(pixels, width, height, _time_taken(image))
            upright = upright_srgb(image)
            if upright.size != stored_size:
                width, height = height, width
            return DecodedPhoto(upright, width, height, _time_taken(image))
    except MemoryError:
        raise  # the machine's state, not the file's: it must not be cached as "unreadable"
    except Exception as error:  # decoders raise many types on damaged bytes
        raise UnreadablePhotoError(name, explain(error)) from error


def _plain_jpeg(image: ImageFile.ImageFile) -> UInt8[np.ndarray, "height width 3"] | None:
    """The pixels that Pillow would give, for a sound JPEG that needs no turn and no conversion.

    Most datasets are of small ones. On those, Pillow's work around the same decoder takes a third
    of the time, and holds the GIL.
    """
    if (image.format, image.mode) != ("JPEG", "RGB") or _turn(image) is not None or not image.fp:
        return None
    if (profile := image.info.get("icc_profile")) and _srgb_transform(profile, "RGB"):
        return None
    image.fp.seek(0)
    with contextlib.suppress(ValueError):  # at any flaw; Pillow forgives some, and names the rest
        return simplejpeg.decode_jpeg(image.fp.read())
    return None


def explain(error: Exception) -> str:
    """Says why reading failed."""
    if isinstance(error, Image.DecompressionBombError):
        return _TOO_LARGE
    if isinstance(error, UnidentifiedImageError):
        return "it is empty, or not a JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or GIF photo"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return f"it cannot be decoded ({str(error).strip()})"


def looks_like_photo(path: str) -> bool:
    """Whether a file is named as a photo or begins as one. It may still be unreadable."""
    if _PHOTO_NAME.search(path) or path.lower().endswith(RAW_SUFFIXES):
        return True
    try:
        with Path(path).open("rb") as file:
            Image.open(file, formats=FORMATS)
    except Exception as error:
        return isinstance(error, Image.DecompressionBombError)
    return True


def upright_srgb(image: Image.Image) -> Image.Image:
    """Returns what a viewer shows, on white where it is transparent. `image` is not changed."""
    image.load()  # first, because loading a TIFF already turns it upright
    profile = image.info.get("icc_profile")
    if (turn := _turn(image)) is not None:
        image = image.transpose(turn)

    image = _eight_bits(image)
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    colour_mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if image.mode != colour_mode:
        image = (image if alpha is None else image.convert("RGBA")).convert(colour_mode)
    if profile and (transform := _srgb_transform(profile, colour_mode)):
        image = transform.apply(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return image


def _turn(image: Image.Image) -> Image.Transpose | None:
    # Not `ImageOps.exif_transpose`, which writes all the tags anew and fails on damaged ones.
    return _TURNS.get(_exif(image).get(ExifTags.Base.Orientation, 1))


def _eight_bits(image: Image.Image) -> Image.Image:
    """Scales deep grey, which `convert` would clip to white. Pillow scales deep colour itself."""
    if image.mode.startswith("I;16"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise ValueError("32-bit pixels have no fixed white; save it with 8 or 16 bits")
    return image


@functools.lru_cache(maxsize=32)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the profile is sRGB already, or is damaged, which viewers overlook too."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":
        colours = np.mgrid[0:256:17, 0:256:17, 0:256:17].reshape(3, 1, -1).T.astype(np.uint8)
        converted = np.asarray(transform.apply(Image.fromarray(colours)), dtype=int)
        if np.abs(converted - colours).max() <= 1:
            return None
    return transform


def _exif(image: Image.Image) -> Image.Exif:
    with contextlib.suppress(Exception):  # damaged tags do not spoil the picture
        return image.getexif()
    return Image.Exif()


def _time_taken(image: Image.Image) -> float | None:
    try:
        text = _exif(image).get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        # EXIF has no time zone; a fixed one gives every machine the same number.
        return datetime.strptime(text[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
    except Exception:  # absent, blank or damaged
        return None
