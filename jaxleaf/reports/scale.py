"""What `scale` measured: in the terminal, as a table and as plots."""

import math
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from jaxleaf.core.files import write_bytes, write_csv
from jaxleaf.core.outputs import PLOT_SUFFIX
from jaxleaf.reports.plots import Line, Panel, line_plot, png
from jaxleaf.training.scaling import OVER_DEVICES, Row, Setting, Study, Timing

TABLE = "scale.csv"
_OUT_OF_MEMORY = "out of memory"


class _Figure(NamedTuple):
    title: str
    style: str
    get: Callable[[Row], float]

    def text(self, row: Row) -> str:
        return "" if math.isnan(self.get(row)) else format(self.get(row), self.style)


_FIGURES = {
    "images/s": _Figure("Speed", ",.0f", lambda row: row.timing.images_per_second),
    "speed-up": _Figure("Speed-up", ".2f", lambda row: row.speed_up),
    "efficiency": _Figure("Speed-up for each device", ".0%", lambda row: row.efficiency),
    "compile s": _Figure("Cold compile time", ".1f", lambda row: row.timing.compile_seconds),
    "peak MB": _Figure("Memory on each device", ",.1f", lambda row: row.timing.peak_megabytes),
    "GFLOP/s": _Figure("Useful work", ",.0f", lambda row: row.timing.gflops),
    "of matmul": _Figure("Share of the matmul rate", ".1%", lambda row: row.timing.share_of_matmul),
}


@dataclass(frozen=True)
class Scaling:
    """The result of `scale`. Print it for the table."""

    study: Study
    folder: Path
    trace: Path | None

    @property
    def rows(self) -> tuple[Row, ...]:
        return self.study.rows

    def __str__(self) -> str:
        study = self.study
        title = (
            f"{study.name} at {study.image_size} px ({study.flops_per_image / 1e9:.3g} GFLOP an "
            f"image), on {study.devices} × {_device(study)}"
            + (f" in {study.hosts} processes" if study.hosts > 1 else "")
        )
        notes = [line for note in _notes(study) for line in textwrap.wrap(note, 100)]
        wrote = f"Wrote {self.folder / TABLE} and its plots"
        wrote += f", and a profiler trace in {self.trace}" if self.trace else ""
        return "\n".join([title, "", *_table(study), "", *notes, wrote])


def _device(study: Study) -> str:
    return "virtual CPU device" if study.virtual else study.device_kind


def _table(study: Study) -> Iterator[str]:
    table = [["", "devices", "batch", "precision", "step", *_FIGURES]]
    for row in study.rows:
        cells = [figure.text(row) for figure in _FIGURES.values()]
        cells[0] = cells[0] or _OUT_OF_MEMORY
        name = row.experiment + " *" * (row.setting == study.own)
        table.append([name, *map(str, row.setting), *cells])
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for name, *cells in table:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()


def _notes(study: Study) -> Iterator[str]:
    yield (
        "* is the config's own setting. Speed-ups are over it or, in strong and weak scaling, over "
        "one device. Peak memory is each device's, by the compiled step's memory analysis."
    )
    if study.virtual:
        yield (
            "A machine's virtual CPU devices share its cores, and one alone already uses them all. "
            "These rows show what sharing out a batch costs, not what more hardware would gain."
        )
    if study.devices == 1:
        yield "With one device there is no scaling over devices to measure."
    if study.hosts > 1:
        yield "pmap runs on one host only, so it is not compared with jit."


def write_scaling(study: Study, folder: Path) -> None:
    ratios = ("share_of_matmul", "speed_up", "efficiency")
    header = ["experiment", "device", *Setting._fields, "status", *Timing._fields, *ratios]
    write_csv(folder / TABLE, header, (_cells(study, row) for row in study.rows))
    for name, plot in {"devices": _over_devices, "batches": _over_batches, "steps": _bars}.items():
        write_bytes(folder / f"{name}{PLOT_SUFFIX}", plot(study))


def _cells(study: Study, row: Row) -> list[object]:
    numbers = (*row.timing, row.timing.share_of_matmul, row.speed_up, row.efficiency)
    status = "ok" if row.timing.fits else _OUT_OF_MEMORY
    cells = ["" if math.isnan(number) else round(number, 4) for number in numbers]
    return [row.experiment, _device(study), *row.setting, status, *cells]


def _rows_of(study: Study, *experiments: str) -> list[Row]:
    return [row for row in study.rows if row.experiment in experiments]


def _over_devices(study: Study) -> bytes:
    series = {f"{name} scaling": _rows_of(study, name) for name in OVER_DEVICES}
    return _lines(series, "devices", f"number of devices ({_device(study)})", skip="speed-up")


def _over_batches(study: Study) -> bytes:
    series = {f"{study.own.devices} × {_device(study)}": _rows_of(study, "batch")}
    return _lines(series, "batch_size", "batch size", skip="efficiency")


def _lines(series: dict[str, list[Row]], field: str, x_label: str, skip: str) -> bytes:
    """A panel for each figure. A setting that ran out of memory leaves a gap."""
    xs = {label: [getattr(row.setting, field) for row in rows] for label, rows in series.items()}
    ticks = sorted({x for values in xs.values() for x in values})

    def lines(get: Callable[[Row], float]) -> list[Line]:
        return [Line(label, xs[label], [*map(get, rows)]) for label, rows in series.items()]

    panels = [
        Panel(figure.title, x_label, name, lines(figure.get), log_x=True, x_ticks=ticks)
        for name, figure in _FIGURES.items()
        if name != skip
    ]
    return line_plot(panels)


def _bars(study: Study) -> bytes:
    """The config's own step beside those of the other precision and the other wrapper."""
    rows = {row.setting: row for row in _rows_of(study, "precision", "parallel")}
    labels = [f"{setting.precision}, {setting.parallel}" for setting in rows]
    names = ("images/s", "compile s", "peak MB", "of matmul")
    figure = Figure((11, 2.4), layout="constrained")
    figure.suptitle(f"{study.own.devices} × {_device(study)}, batch {study.own.batch_size}")
    for axes, name in zip(figure.subplots(1, len(names), sharey=True), names, strict=True):
        shown = _FIGURES[name]
        bars = axes.barh(labels, [shown.get(r) if r.timing.fits else 0 for r in rows.values()])
        axes.bar_label(bars, [shown.text(r) or _OUT_OF_MEMORY for r in rows.values()], padding=3)
        axes.set(xlabel=name, xticks=[], xmargin=0.25)
        axes.set_title(shown.title, fontsize="medium")
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    return png(figure)
