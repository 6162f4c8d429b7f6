"""`export`: a trained model as one ONNX file."""

from pathlib import Path

from jaxleaf.core.errors import UserError
from jaxleaf.core.files import write_bytes
from jaxleaf.core.outputs import check_output
from jaxleaf.core.progress import say
from jaxleaf.core.runs import PathLike
from jaxleaf.inference.answers import DRAWN_WARNING
from jaxleaf.inference.export import check_onnx, to_onnx
from jaxleaf.inference.storage import load

_OPENING = r"(?s)\x08.\x12\x07jaxleaf"  # ONNX's version, then the producer's name


def export(model: PathLike, out: PathLike) -> Path:
    """Writes the file, once ONNX Runtime has got JAX's answers from it, and returns its path.

    Args:
        model: a run folder, or its `model/` folder.
        out: a .onnx file.
    """
    file = Path(out).expanduser()
    if file.suffix.lower() != ".onnx" or file.is_dir():
        raise UserError(f"--out must name a .onnx file, not {file}.")
    check_output(file, _OPENING)
    trained = load(model)
    content = to_onnx(trained)
    difference = check_onnx(content, trained)
    write_bytes(file.resolve(), content)
    say(f"In ONNX Runtime, its probabilities are within {difference:.0e} of JAX's.")
    if trained.drawn:
        say(DRAWN_WARNING)
    return file
