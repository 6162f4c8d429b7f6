"""Where a command may write its results: never over a run's files, or a user's."""

import re
from pathlib import Path

from jaxleaf.core import runs
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import require_writable

# Pictures with these endings are never read as photos, so they may be written among some.
HEATMAP_SUFFIX, PLOT_SUFFIX = ".heatmap.jpg", ".plot.png"


def check_output(target: Path, opening: str, *others: str) -> None:
    """Refuses, before any work, a file that cannot be written or that another command wrote.

    Args:
        target: the first file that the command writes.
        opening: a regular expression for how that begins, by which an earlier result is known.
        others: patterns for the names of the files that it then writes beside it.
    """
    beside = [path for pattern in others for path in target.parent.glob(pattern)]
    target = target.resolve()
    of_run = any(
        p.name in runs.WRITTEN_BY_TRAIN and runs.is_run(p.parent) for p in (target, *target.parents)
    )
    if of_run or (target.exists() and target.with_name(runs.DESCRIPTION).is_file()):
        raise UserError(f"{target} belongs to a trained run. Choose another --out.")
    require_writable(target.parent, "--out")
    if target.is_file():
        with target.open("rb") as file:
            if re.match(opening.encode(), file.read(2**14)):
                return
    for path in (target, *beside):
        if path.exists() and (not path.is_file() or path.stat().st_size):
            raise UserError(
                f"{path} is not an earlier result of this command, and could be lost. "
                "Choose another --out, or move it away."
            )
