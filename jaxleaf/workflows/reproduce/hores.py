"""Tables 4 to 8 of HOResNet's paper, beside a study's own figures."""

import numpy as np

from jaxleaf.analysis.comparisons import Comparison, Result, Verdict
from jaxleaf.data.noise import LEVELS
from jaxleaf.reports.plots import Line, Panel
from jaxleaf.reports.reproduction import Section, figure_cell, verdict_on
from jaxleaf.workflows.reproduce.protocol import protocol_sections
from jaxleaf.workflows.reproduce.study import Study

# The paper's accuracies, for each of these networks in turn.
NETWORKS = ("conventional", "feedback", "horesnet")
TABLE_4 = (0.8859, 0.9093, 0.9179)
TABLE_5 = (0.8829, 0.8856, 0.9014)
TABLES_6_TO_8 = {
    "gaussian": (
        (0.5661, 0.3709, 0.2936, 0.2778),
        (0.6520, 0.3981, 0.3079, 0.2797),
        (0.6401, 0.5103, 0.3613, 0.2821),
    ),
    "salt_and_pepper": (
        (0.7566, 0.6010, 0.5241, 0.4697),
        (0.8907, 0.8301, 0.7017, 0.5809),
        (0.8826, 0.7642, 0.6477, 0.6038),
    ),
    "hybrid": (
        (0.3208, 0.2897, 0.2811, 0.3208),
        (0.5480, 0.3399, 0.2835, 0.2530),
        (0.5947, 0.4010, 0.2797, 0.2363),
    ),
}
_NOISE_TITLES = {"gaussian": "Gaussian", "salt_and_pepper": "Salt and pepper", "hybrid": "Hybrid"}


def sections(study: Study) -> list[Section]:
    clean = _results(study, ["clean"], np.array(TABLE_4))
    return [
        _table_4(clean),
        _table_5(clean),
        _noise_curves(study, clean),
        *(_noise_table(study, number, kind) for number, kind in enumerate(TABLES_6_TO_8, 6)),
        *protocol_sections(study, by_leaf="horesnet", by_image="by_image", published=TABLE_4[-1]),
    ]


def _results(study: Study, tests: list[str], published: np.ndarray) -> list[Result]:
    return [
        study.result(arm, *tests, published=float(figure))
        for arm, figure in zip(NETWORKS, published, strict=True)
    ]


def _against_baselines(results: list[Result], condition: str = "") -> list[Comparison]:
    *baselines, horesnet = results
    return [Comparison(horesnet, baseline, condition) for baseline in baselines]


def _table_4(clean: list[Result]) -> Section:
    comparisons = _against_baselines(clean)
    return Section(
        "table4",
        "Table 4: accuracy on clean photos",
        "The paper's figures are of PlantVillage's six tomato classes, split by image. "
        "Ours are of the split by leaf.",
        {"": clean},
        comparisons,
        [verdict_on("HOResNet is more accurate than both baselines.", comparisons)],
    )


def _table_5(clean: list[Result]) -> Section:
    reason = "AES-CD9214 was never published, so Table 5 and Figure 4 cannot be checked."
    rows = [
        [ours.title, "not checkable", figure_cell(x)]
        for ours, x in zip(clean, TABLE_5, strict=True)
    ]
    return Section(
        "table5",
        "Table 5: accuracy on AES-CD9214",
        reason,
        verdicts=[Verdict("HOResNet leads on the authors' field photos.", "not checkable", reason)],
        table=[["", "ours", "paper"], *rows],
    )


def _by_level(study: Study, kind: str) -> dict[str, list[Result]]:
    published = np.array(TABLES_6_TO_8[kind]).T
    return {
        f"level {level}": _results(study, [f"{kind} {level}"], figures)
        for level, figures in zip(LEVELS, published, strict=True)
    }


def _noise_curves(study: Study, clean: list[Result]) -> Section:
    tests = [f"{kind} {level}" for kind in TABLES_6_TO_8 for level in LEVELS]
    overall = _results(study, tests, np.mean(list(TABLES_6_TO_8.values()), axis=(0, 2)))
    comparisons = _against_baselines(overall)

    panels, levels = [], (0, *LEVELS)
    for kind, title in _NOISE_TITLES.items():
        lines = []
        for colour, curve in enumerate(zip(clean, *_by_level(study, kind).values(), strict=True)):
            ours = 100 * np.transpose([result.score.by_seed for result in curve])
            theirs = 100 * np.array([result.published for result in curve])
            lines.append(Line(curve[0].title, levels, ours, colour=colour))
            lines.append(Line(f"{curve[0].title}, paper", levels, theirs, True, colour))
        panels.append(Panel(title, "noise level", "test accuracy, %", lines, x_ticks=levels))

    return Section(
        "noise",
        "Noise curves",
        f"Noise is added to test photos alone, at the network's input size of "
        f"{study.dataset.image_size} px, because shrinking a noisy photo would average the noise "
        "away. The paper's input is 256 px. The verdict is on the mean of the twelve settings.",
        {"mean under noise": overall},
        comparisons,
        [verdict_on("Under noise, HOResNet is more accurate than both baselines.", comparisons)],
        panels,
    )


def _noise_table(study: Study, number: int, kind: str) -> Section:
    meanings = {
        "gaussian": "The level is the variance, on pixels from 0 to 1.",
        "salt_and_pepper": "The level is the share of values that become 0 or 1.",
        "hybrid": "Both kinds, each at the level.",
    }
    results = _by_level(study, kind)
    return Section(
        f"table{number}",
        f"Table {number}: {_NOISE_TITLES[kind]} noise",
        meanings[kind],
        results,
        [each for level, row in results.items() for each in _against_baselines(row, level)],
    )
