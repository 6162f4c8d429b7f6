"""What `reproduce` found: in the terminal, as CSV files and plots, and as a page."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxleaf.analysis import comparisons as rules
from jaxleaf.analysis.comparisons import Comparison, Result, Verdict, judge
from jaxleaf.core.files import write_bytes, write_csv
from jaxleaf.core.outputs import PLOT_SUFFIX
from jaxleaf.reports.pages import write_page
from jaxleaf.reports.plots import Panel, line_plot
from jaxleaf.reports.summary import percent

PAGE = "reproduction.html"

Table = Sequence[Sequence[str]]  # its first row is the header


@dataclasses.dataclass(frozen=True)
class Section:
    """One table or figure of a paper, or one question about it.

    Attributes:
        name: of its plot's file, and of its rows in the CSV files.
        results: by condition, which is a column of the section's table.
        table: what it has to show that is no result.
    """

    name: str
    title: str
    text: str
    results: dict[str, list[Result]] = dataclasses.field(default_factory=dict)
    comparisons: Sequence[Comparison] = ()
    verdicts: Sequence[Verdict] = ()
    panels: Sequence[Panel] = ()
    table: Table = ()


@dataclasses.dataclass(frozen=True)
class Reproduction:
    """A paper's experiments, run again. Print it for a summary.

    Attributes:
        warnings: what a reader must know before trusting a figure.
    """

    title: str
    drawn: bool
    warnings: tuple[str, ...]
    sections: tuple[Section, ...] = dataclasses.field(repr=False)
    cpu_seconds: float
    folder: Path

    @property
    def verdicts(self) -> list[Verdict]:
        return [verdict for section in self.sections for verdict in section.verdicts]

    def __str__(self) -> str:
        lines = [self.title, *self.warnings, "", "Test accuracy in %, ± its spread over seeds:"]
        headline = results_table(self.sections[0])
        widths = [max(map(len, column)) for column in zip(*headline, strict=True)]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in headline]
        lines += ["", *map(str, self.verdicts)]
        cost = f"The trials took {self.cpu_seconds / 60:.1f} minutes of CPU time."
        return "\n".join(
            [*lines, "", cost, f"Wrote {self.folder / PAGE}, with plots and CSV files"]
        )


def verdict_on(claim: str, comparisons: Sequence[Comparison]) -> Verdict:
    """The claim is that the first result is the higher in every comparison."""
    evidence = (f"{_pair(each)}: {_difference(each)}, {_outcome(each)}." for each in comparisons)
    return Verdict(claim, judge(comparisons), " ".join(evidence))


def figure_cell(share: float | None) -> str:
    """The tables' headings give the unit."""
    return "" if share is None else percent(share, 2).removesuffix("%")


def results_table(section: Section) -> Table:
    """A row for each result, and a column for each condition with the paper's figure beside it."""
    columns = []
    for condition, results in section.results.items():
        columns.append([condition or "ours", *map(_mean_and_spread, results)])
        if any(result.published is not None for result in results):
            columns.append(["paper", *(figure_cell(result.published) for result in results)])
    if not columns:
        return section.table
    titles = [each.title + (" (not converged)" if each.unconverged else "") for each in results]
    return list(zip(["", *titles], *columns, strict=True))


def comparisons_table(section: Section) -> Table:
    header = ["comparison", "ours", "paper", "error: seeds", "error: test leaves", "outcome"]
    rows = [
        [
            _pair(each),
            _difference(each),
            "" if each.published is None else f"{100 * each.published:+.2f}",
            figure_cell(each.difference.seed_error) or "unknown",
            figure_cell(each.difference.test_error),
            _outcome(each),
        ]
        for each in section.comparisons
    ]
    return [header, *rows] if rows else []


def _mean_and_spread(result: Result) -> str:
    spread = (
        " (one seed)" if result.score.spread is None else f" ± {figure_cell(result.score.spread)}"
    )
    return figure_cell(result.score.mean) + spread


def _pair(comparison: Comparison) -> str:
    pair = f"{comparison.first.title} − {comparison.second.title}"
    return f"{pair}, {comparison.condition}" if comparison.condition else pair


def _difference(comparison: Comparison) -> str:
    difference = comparison.difference
    return f"{100 * difference.value:+.2f} ± {figure_cell(difference.margin)}"


def _outcome(comparison: Comparison) -> str:
    return comparison.outcome + (" (one seed)" if comparison.difference.seed_error is None else "")


def write_reproduction(found: Reproduction) -> None:
    """Each CSV row and each plot says so if it is of drawn leaves, since it may travel alone."""
    for name, (header, rows) in _CSV_FILES.items():
        marked = (
            [section.name, *row, found.drawn] for section in found.sections for row in rows(section)
        )
        write_csv(found.folder / f"{name}.csv", ["section", *header.split(), "drawn"], marked)

    plots, mark = {}, " (drawn leaves)" if found.drawn else ""
    for section in found.sections:
        if panels := [dataclasses.replace(p, title=p.title + mark) for p in section.panels]:
            plots[section.name] = line_plot(panels)
            write_bytes(found.folder / f"{section.name}{PLOT_SUFFIX}", plots[section.name])
    write_page(
        found.folder / PAGE,
        PAGE,
        found=found,
        plots=plots,
        rules=rules,
        results_table=results_table,
        comparisons_table=comparisons_table,
    )


def _score_rows(section: Section) -> Iterator[list[Any]]:
    for condition, results in section.results.items():
        for result in results:
            for seed, accuracy in enumerate(result.score.by_seed):
                converged = not result.unconverged
                yield [result.title, condition, seed, accuracy, result.published, converged]


def _comparison_rows(section: Section) -> Iterator[list[Any]]:
    for each in section.comparisons:
        names = each.first.title, each.second.title, each.condition
        yield [*names, *dataclasses.astuple(each.difference), each.published, each.outcome]


def _curve_rows(section: Section) -> Iterator[list[Any]]:
    for panel in section.panels:
        for line in panel.lines:
            if not line.dashed:  # the paper's figures, which scores.csv has
                for (seed, place), y in np.ndenumerate(np.asarray(line.y)):
                    yield [panel.title, line.label, seed, np.asarray(line.x)[place], y / 100]


def _verdict_rows(section: Section) -> Iterator[list[Any]]:
    return (list(dataclasses.astuple(verdict)) for verdict in section.verdicts)


_CSV_FILES = {
    "scores": ("result condition seed accuracy paper converged", _score_rows),
    "comparisons": (
        "first second condition difference seed_error test_error margin leaves paper outcome",
        _comparison_rows,
    ),
    "curves": ("panel line seed at accuracy", _curve_rows),
    "verdicts": ("claim outcome evidence", _verdict_rows),
}
