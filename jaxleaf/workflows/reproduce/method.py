"""What a study says of itself: its photos, its budget, and whether its runs converged."""

from ml_collections import ConfigDict

from jaxleaf.core.config import load_config, network_options
from jaxleaf.reports.plots import Line, Panel
from jaxleaf.reports.reproduction import Section, figure_cell
from jaxleaf.workflows.reproduce.plans import ARMS, find_budget
from jaxleaf.workflows.reproduce.study import Study
from jaxleaf.workflows.scoring import DRAWN, note_unreadable

_BUDGET_WARNINGS = {
    "smoke": ["The smoke budget only shows that everything runs. Its figures mean nothing."],
    "cpu": ["The cpu budget trains smaller and shorter than the paper did; the page says how."],
    "paper": [],
}


def warnings(study: Study) -> tuple[str, ...]:
    return (
        *([DRAWN] if study.dataset.drawn else []),
        *_BUDGET_WARNINGS[study.budget],
        *note_unreadable(study.dataset.unreadable),
    )


def sections(study: Study) -> list[Section]:
    return [_budget(study), _convergence(study)]


def _budget(study: Study) -> Section:
    def row(title: str, config: ConfigDict, options: list[str]) -> list[str]:
        length = f"{config.steps:,} steps" if config.steps else f"{config.epochs} epochs"
        rate = f"{config.learning_rate:g}, {config.schedule.replace('_', ' ')}"
        own = ", ".join(f"{name} {network_options(config).get(name)}" for name in options)
        return [title, f"{config.image_size} px", str(config.batch_size), length, rate, own]

    narrowed, paper = find_budget(study.paper, study.budget).options, f"{study.paper}:paper"
    settings = [(paper, load_config(paper))]
    settings += [(trial.arm.title, trial.config) for trial in study.trials if not trial.config.seed]
    rows = [row(title, c, list(narrowed.get(c.network, ()))) for title, c in settings]
    counts = {side: len(photos) for side, photos in study.splits.sides["leaf"].items()}
    return Section(
        "budget",
        "Photos and budget",
        f"{study.dataset.name} has {len(study.dataset.classes)} classes. Split by leaf, "
        f"{counts['train']:,} photos train, {counts['validation']:,} validate and "
        f"{counts['test']:,} test. {' '.join(study.splits.notes)} Every run starts from the config "
        f"{paper}. Beyond what its name says, it differs from that only as shown here.",
        table=[["", "input", "batch", "length", "learning rate", "widths"], *rows],
    )


def _convergence(study: Study) -> Section:
    rows = [["", "seeds", "training", "validation", "CPU seconds", "converged"]]
    lines: dict[str, list[Line]] = {"train": [], "validation": []}
    for arm in ARMS[study.paper]:
        outcomes, steps = study.runs_of(arm.name)[1], study.curve(arm.name, "step")[0]
        curves = {side: study.curve(arm.name, f"{side}/accuracy") for side in lines}
        for side, curve in curves.items():
            lines[side].append(Line(arm.title, steps, 100 * curve))
        reason = study.result(arm.name, "clean").unconverged
        rows.append(
            [
                arm.title,
                str(len(outcomes)),
                *(figure_cell(curve[:, -1].mean()) for curve in curves.values()),
                f"{sum(outcome.cpu_seconds for outcome in outcomes):,.0f}",
                f"no: {reason}" if reason else "yes",
            ]
        )
    return Section(
        "convergence",
        "Convergence",
        "The accuracies after the last step, and the cost of all seeds together. Training accuracy "
        "is that of a fixed sample of the training side, without dropout or fresh augmentation.",
        panels=[Panel(side.title(), "step", "accuracy, %", lines[side]) for side in lines],
        table=rows,
    )
