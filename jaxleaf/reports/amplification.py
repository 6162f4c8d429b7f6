"""What `amplification` found: in the terminal, as tables and plots, and as a page."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jaxleaf.analysis import branch_study as study
from jaxleaf.analysis.branch_claims import converged, first_gradient, usual_gradient
from jaxleaf.analysis.branch_study import ACTIVATIONS, ERRORS, Measurements, Runs, Setting
from jaxleaf.analysis.comparisons import Verdict
from jaxleaf.core.files import write_bytes, write_csv
from jaxleaf.core.outputs import PLOT_SUFFIX
from jaxleaf.models.dacnn import NORMALISATIONS
from jaxleaf.reports.pages import write_page
from jaxleaf.reports.plots import Line, Panel, line_plot

Table = list[list[Any]]  # its first row is the header


@dataclass(frozen=True)
class Amplification:
    """The verdicts on DACNN's claims, and what they rest on. Print it for a summary."""

    verdicts: tuple[Verdict, ...]
    measurements: Measurements = field(repr=False)
    folder: Path

    def __str__(self) -> str:
        plan = self.measurements.plan
        title = f"DACNN's claims, over {plan.seeds} seeds of {plan.steps} steps on 8×8 digits:"
        written = f"Wrote {self.folder / 'amplification.html'}, with its plots and CSV files"
        return "\n".join([title, "", *map(str, self.verdicts), "", written])


def write_amplification(result: Amplification) -> None:
    found, folder = result.measurements, result.folder
    verdicts = map(astuple, result.verdicts)
    write_csv(folder / "verdicts.csv", ["claim", "outcome", "evidence"], verdicts)
    header = ["measure", *Setting._fields, "seed", "at", "value"]
    write_csv(folder / "measurements.csv", header, _rows(found))
    pictures = plots(found)
    for name, picture in pictures.items():
        write_bytes(folder / f"{name}{PLOT_SUFFIX}", picture)
    write_page(
        folder / "amplification.html",
        "amplification.html",
        verdicts=result.verdicts,
        plan=found.plan,
        study=study,
        tables=tables(found),
        plots=pictures,
    )


def _rows(found: Measurements) -> Iterator[list[Any]]:
    """One row for each number. `at` is a layer, an output error or the size of LRN's input."""
    for (name, branch), example in found.examples.items():
        for measure, value in example._asdict().items():
            yield [measure, 1, branch, name, "", "", "", value]
    for name, errors in found.accumulation.items():
        for seed, error in enumerate(errors):
            yield ["accumulation_error", "", True, name, "", seed, "", error]
    for setting, responses in found.responses.items():
        for (seed, place), norm in np.ndenumerate(responses):
            yield ["error_response", *setting, seed, ERRORS[place], norm]
    for size, jacobian in found.lrn_jacobians.items():
        for measure, value in zip(
            ("lrn_gain", "lrn_crosstalk"), _lrn_effect(jacobian), strict=True
        ):
            yield [measure, "", "", "", "paper", "", size, value]
    for setting, runs in found.runs.items():
        for measure in ("steps_to_converge", "accuracy", "suppression"):
            for seed, value in enumerate(getattr(runs, measure)):
                yield [measure, *setting, seed, "", value]
        for when, norms in _by_layer(runs).items():
            for (seed, layer), norm in np.ndenumerate(norms):
                yield [f"gradient_norm_{when.replace(' ', '_')}", *setting, seed, layer + 1, norm]


def _by_layer(runs: Runs) -> dict[str, np.ndarray]:
    norms = runs.gradient_norms
    return {"at the start": norms[:, 0], "during training": np.median(norms, axis=1)}


def _lrn_effect(jacobian: np.ndarray) -> tuple[float, float]:
    """A channel's mean gain, and the share of the Jacobian's norm that lies between channels."""
    own = np.diag(jacobian)
    return float(own.mean()), float(
        np.linalg.norm(jacobian - np.diag(own)) / np.linalg.norm(jacobian)
    )


def tables(found: Measurements) -> dict[str, Table]:
    plan = found.plan
    example: Table = [
        [
            "E",
            "layer",
            "relative error of E(w·x + b)",
            "relative error of the output",
            "∂ loss / ∂ w",
            "∂ loss / ∂ x",
        ]
    ]
    for (name, branch), values in found.examples.items():
        example.append([name, _kind(branch), *(f"{value:.3g}" for value in values)])

    gradients: Table = [
        [
            "E",
            "depth",
            "plain, at the start",
            "branch ÷ plain, at the start",
            "branch ÷ plain, during training",
        ]
    ]
    steps: Table = [
        ["E", "depth", "steps, plain", "steps, branch", "accuracy, plain", "accuracy, branch"]
    ]
    for name, depth in itertools.product(ACTIVATIONS, plan.depths):
        plain, ours = pair = [found.runs[Setting(depth, b, name)] for b in (False, True)]
        ratios = [_spread(norm(ours) / norm(plain)) for norm in (first_gradient, usual_gradient)]
        gradients.append([name, depth, _spread(first_gradient(plain)), *ratios])
        steps.append([name, depth, *map(_steps, pair), *map(_accuracy, pair)])

    lrn: Table = [["depth", "LRN", "suppression, %", "steps", "accuracy"]]
    for depth, name in itertools.product(plan.lrn_depths, NORMALISATIONS):
        runs = found.runs[Setting(depth, True, lrn=name)]
        suppression = _spread(100 * runs.suppression.clip(0), ".1f")
        lrn.append([depth, name, suppression, _steps(runs), _accuracy(runs)])

    jacobians: Table = [["size of the input", "a channel's own gain", "share between channels"]]
    for size, jacobian in found.lrn_jacobians.items():
        jacobians.append([f"{size:g}", *(f"{value:.3g}" for value in _lrn_effect(jacobian))])
    return {
        "example": example,
        "gradients": gradients,
        "steps": steps,
        "lrn": lrn,
        "jacobians": jacobians,
    }


def _kind(branch: bool) -> str:
    return "branch" if branch else "plain"


def _spread(seeds: np.ndarray, style: str = ".3g") -> str:
    return f"{np.median(seeds):{style}} ({seeds.min():{style}}–{seeds.max():{style}})"


def _steps(runs: Runs) -> str:
    done = converged(runs)
    if done.all():
        return _spread(runs.steps_to_converge, ".0f")
    return f"{done.sum()} of {len(done)} converged"


def _accuracy(runs: Runs) -> str:
    return _spread(100 * runs.accuracy, ".1f")


def plots(found: Measurements) -> dict[str, bytes]:
    plan = found.plan

    def lines(depth: int, x: Any, y: Callable[[Setting], np.ndarray]) -> list[Line]:
        return [
            Line(
                f"{_kind(branch)}, {name}",
                x,
                y(Setting(depth, branch, name)),
                name == "linear",
                int(branch),
                np.median,
            )
            for name, branch in itertools.product(ACTIVATIONS, (False, True))
        ]

    def by_layer(when: str, depth: int) -> Panel:
        layers = range(1, depth + 1)
        norms = lines(depth, layers, lambda setting: _by_layer(found.runs[setting])[when])
        ticks = sorted({1, *layers[:: -max(depth // 4, 1)]})
        return Panel(
            f"Depth {depth}, {when}",
            "deep layer",
            "gradient norm",
            norms,
            log_y=True,
            x_ticks=ticks,
        )

    def losses(depth: int) -> Panel:
        starts = np.arange(0, plan.steps, 20)
        ends = np.append(starts[1:], plan.steps)
        means = lines(
            depth,
            ends,
            lambda s: np.add.reduceat(found.runs[s].losses, starts, 1) / (ends - starts),
        )
        return Panel(f"Depth {depth}", "step", "training loss", means, log_y=True)

    gains = lines(plan.response_depth, ERRORS, lambda setting: found.responses[setting] / [ERRORS])
    response = Panel(
        f"Depth {plan.response_depth}",
        "output error",
        "gradient norm ÷ error",
        gains,
        log_x=True,
        log_y=True,
    )
    return {
        "gradients_at_start": line_plot([by_layer("at the start", d) for d in plan.depths]),
        "gradients_in_training": line_plot([by_layer("during training", d) for d in plan.depths]),
        "small_errors": line_plot([response]),
        "losses": line_plot([losses(depth) for depth in plan.depths]),
    }
