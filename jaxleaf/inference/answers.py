"""A model's answers, and the files that hold them."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jaxleaf.core.errors import UserError
from jaxleaf.core.files import csv_text, json_text, replacing
from jaxleaf.core.outputs import check_output

COLUMNS = ("path", "label", "confidence", "status")
HEADER = csv_text(COLUMNS, [])
_OPENINGS = {".csv": HEADER, ".json": r'\[\n{"path": .*, "confidence": .*, "probabilities": '}

MEANINGS = {
    "unsure": "the label is the likeliest class, but its confidence is too low to rely on.",
    "unknown": "the photo is unlike the training photos, so its label may mean nothing.",
}
DRAWN_WARNING = "This model learned from drawn leaves: its answers about real ones mean nothing."


@dataclasses.dataclass(frozen=True)
class Prediction:
    """The answer for one photo.

    Attributes:
        path: empty for an image or an array.
        label: the likeliest class; None for an unreadable photo.
        confidence: that class's probability.
        status: "ok"; "unsure"; "unknown", unlike the training photos; or "unreadable".
        probabilities: of every class, by name.
        novelty: how unlike the training photos it is. Above 1, it is unknown.
        reason: why the photo is unreadable.
    """

    path: str
    label: str | None
    confidence: float | None
    status: str
    probabilities: dict[str, float] = dataclasses.field(default_factory=dict)
    novelty: float | None = None
    reason: str = ""

    def row(self) -> tuple[str, str, str, str]:
        """The cells under `COLUMNS`."""
        confidence = "" if self.confidence is None else f"{self.confidence:.6f}"
        return self.path, self.label or "", confidence, self.status


def check_destination(out: Path) -> None:
    if out.suffix.lower() not in _OPENINGS or out.is_dir():
        raise UserError(f"--out must name a .csv or a .json file, not {out}.")
    check_output(out, _OPENINGS[out.suffix.lower()])


def table_text(predictions: Sequence[Prediction]) -> str:
    """Some rows of the table that begins with `HEADER`."""
    first, *rest = (prediction.row() for prediction in predictions)
    return csv_text(first, rest)


@contextlib.contextmanager
def writing_predictions(out: Path) -> Iterator[Callable[[list[Prediction]], object]]:
    """Yields a function that adds answers to a table or, with all probabilities, to a JSON list.

    They take the place of an older `out` only when the block ends without an error.
    """
    as_json = out.suffix.lower() == ".json"
    separators = itertools.chain(["\n"], itertools.repeat(",\n"))

    def list_text(predictions: list[Prediction]) -> str:
        return "".join(next(separators) + json_text(vars(x)) for x in predictions)

    with (
        replacing(out.resolve()) as draft,
        draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        file.write("[" if as_json else HEADER)
        yield lambda predictions: file.write((list_text if as_json else table_text)(predictions))
        file.write("\n]\n" if as_json else "")
        file.flush()
        os.fsync(file.fileno())
