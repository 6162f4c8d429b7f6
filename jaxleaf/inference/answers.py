"""A model's answers, and the files that hold them."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from jaxleaf.core.errors import UserError
from jaxleaf.core.files import write_csv, write_json
from jaxleaf.core.runs import check_output

COLUMNS = ("path", "label", "confidence", "status")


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
    if out.suffix.lower() not in (".csv", ".json") or out.is_dir():
        raise UserError(f"--out must name a .csv or a .json file, not {out}.")
    check_output(out)


def write_predictions(out: Path, predictions: Iterable[Prediction]) -> None:
    """Writes a table or, with every class's probability, a JSON list."""
    if out.suffix.lower() == ".json":
        write_json(out, [dataclasses.asdict(prediction) for prediction in predictions])
    else:
        write_csv(out, COLUMNS, (prediction.row() for prediction in predictions))
