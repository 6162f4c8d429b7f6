"""Self-contained HTML pages, in which users' text stays text."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from jaxleaf import __version__
from jaxleaf.core.files import write_text


def data_uri(content: bytes, media_type: str = "image/png") -> str:
    """Returns an address that holds the picture itself, so that a page needs no other file."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def photo_uri(photo: Image.Image) -> str:
    file = io.BytesIO()
    photo.save(file, "JPEG", quality=85, comment=b"")  # Pillow would keep the original's comment
    return data_uri(file.getvalue(), "image/jpeg")


def printable(line: str) -> str:
    """A name may hold a terminal's control codes, or bytes that are not Unicode."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def write_page(path: Path, template: str, **context: Any) -> None:
    """Fills a template of `templates/`, escaping every value."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxleaf.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_uri"] = data_uri
    page = environment.get_template(template).render(version=__version__, **context)
    write_text(path, page.encode(errors="replace").decode())  # a name may not be Unicode
