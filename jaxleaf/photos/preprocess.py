"""The one step from a photo to a network's input, shared by training and prediction."""

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from jaxleaf.core.errors import UserError
from jaxleaf.photos.reader import (
    PhotoFile,
    Picture,
    UnreadablePhotoError,
    decode_photo,
    explain,
    is_photo_file,
    upright_srgb,
)

try:
    import cykooz_resizer as simd
except ModuleNotFoundError:  # it has no wheel for Linux on ARM
    simd = None

AnyPhoto = PhotoFile | Image.Image | np.ndarray

_MOST_COPIED = 2**24  # pixels; the quick resizer works on a copy, and Pillow's on the image itself

# glibc keeps freed blocks up to the size of the largest that it has seen freed. Without this one,
# each photo's buffers would go back to the system, and faulting them in again would undo the gain.
np.empty(2**24, np.uint8)


def preprocess(photo: AnyPhoto, size: int) -> UInt8[np.ndarray, "size size 3"]:
    """Resizes the whole photo, upright and in sRGB, with an antialiased bilinear filter.

    There is no crop, because a lesion is as likely at the edge as in the middle.
    """
    if is_photo_file(photo):
        return resize(decode_photo(photo, size).picture, size)
    image = photo if isinstance(photo, Image.Image) else _from_array(photo)
    try:
        return resize(upright_srgb(image), size)
    except (AssertionError, AttributeError) as error:  # Pillow's ways of missing its file
        raise UserError(
            "The image's file was closed before its pixels were read. Use it inside its `with` "
            "block, or give its path."
        ) from error
    except (OSError, ValueError) as error:
        raise UnreadablePhotoError(
            getattr(image, "filename", "") or "the image", explain(error)
        ) from error


def resize(picture: Picture, size: int) -> UInt8[np.ndarray, "size size 3"]:
    """The second half of `preprocess`, for a picture that the reader has decoded.

    Pillow takes as long to resize a photo as to decode it. The same filter in vector instructions
    takes a third of that, and differs only in its rounding.
    """
    width, height = picture.size if isinstance(picture, Image.Image) else picture.shape[1::-1]
    if simd is None or not 0 < width * height <= _MOST_COPIED:
        image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
        return np.array(image.resize((size, size), Image.Resampling.BILINEAR))
    source = simd.ImageData(width, height, simd.PixelType.U8x3, picture.tobytes())
    result = simd.ImageData(size, size, simd.PixelType.U8x3)
    options = simd.ResizeOptions(simd.ResizeAlg.convolution(simd.FilterType.bilinear))
    simd.Resizer().resize(source, result, options)
    return np.frombuffer(result.get_buffer(), np.uint8).reshape(size, size, 3).copy()


def _from_array(photo: object) -> Image.Image:
    if not hasattr(photo, "__array__"):
        raise UserError(
            f"A photo must be a path, a file, a PIL image or an array, not {type(photo).__name__}."
        )
    pixels = np.asarray(photo)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or pixels.size == 0:
        raise UserError(
            f"An array of shape {np.shape(photo)} is not one photo. Give [height, width] for grey, "
            "or [height, width, 3 or 4] for RGB or RGBA; give several photos as a list."
        )
    if pixels.dtype != np.uint8:
        # Is white 1, 255 or 65535? A guess from the values would misread dark photos.
        raise UserError(
            f"An array of {pixels.dtype} does not say which value is white. Give uint8 from 0 to "
            "255: for floats from 0 to 1, that is `(array * 255).round().astype('uint8')`."
        )
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
