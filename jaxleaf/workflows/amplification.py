"""Amplification: tests what DACNN's paper claims for its differential amplification branch."""

from pathlib import Path

import jax

from jaxleaf.analysis.branch_claims import judge
from jaxleaf.analysis.branch_study import Plan, measure_all
from jaxleaf.core.errors import UserError
from jaxleaf.core.outputs import PLOT_SUFFIX, check_output
from jaxleaf.core.runs import PathLike, is_run
from jaxleaf.models.compilation import use_compilation_cache
from jaxleaf.reports.amplification import Amplification, write_amplification


def amplification(out: PathLike | None = None, *, plan: Plan | None = None) -> Amplification:
    """Measures, judges each claim, and writes amplification.html with its plots and CSV files.

    Args:
        out: the folder to write to; by default runs/amplification.
        plan: other depths, seeds or steps than the default's.
    """
    folder = Path("runs", "amplification") if out is None else Path(out).expanduser()
    others = "measurements.csv", "amplification.html", f"*{PLOT_SUFFIX}"
    check_output(folder / "verdicts.csv", "claim,outcome,evidence\n", *others)
    if is_run(folder):
        raise UserError(f"{folder} holds a run or a reproduction. Choose another --out.")
    use_compilation_cache()
    with jax.default_matmul_precision("highest"):  # an accelerator's rounding would sway verdicts
        found = measure_all(plan or Plan())
    result = Amplification(judge(found), found, folder)
    write_amplification(result)
    return result
