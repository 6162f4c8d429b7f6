"""A `metrics.json` in plain words, for the terminal and the report alike."""

from collections.abc import Iterator
from typing import Any

from jaxleaf.core.plurals import counted
from jaxleaf.reports.pages import printable

Metrics = dict[str, Any]

_WIDE = 0.15  # an interval that hardly tells a good model from a poor one
_FEW_IN_A_CLASS = 200  # training photos, on average


def percent(share: float | None, digits: int = 1) -> str:
    """Only a perfect score reads as 100%, and only none as 0%."""
    if share is None:
        return "–"
    step = 10.0 ** -(digits + 2)
    return f"{min(max(share, step), 1 - step) if 0 < share < 1 else share:.{digits}%}"


def interval(scores: Metrics, name: str = "accuracy") -> str:
    ends = scores["intervals"][name]
    return " to ".join(map(percent, ends)) if ends else ""


def headline(metrics: Metrics) -> str:
    test, basis = metrics["test"], ""
    if "folds" in metrics:
        spread = metrics["standard_deviation"]["accuracy"]
        basis = f" ± {spread:.2%} (mean and standard deviation of {len(metrics['folds'])} folds)"
    return (
        f"Test accuracy {percent(test['accuracy'], 2)}{basis} on {counted(test['count'], 'photo')} "
        f"(95% interval {interval(test)}); balanced accuracy "
        f"{percent(test['balanced_accuracy'], 2)}, macro F1 {test['macro_f1']:.3f}."
    )


def statuses(metrics: Metrics) -> str:
    test = metrics["test"]
    counts = ", ".join(f"{count:,} {status}" for status, count in test["statuses"].items())
    if test["error_rate_of_ok"] is None:
        return f"Answers: {counts}."
    return (
        f"Answers: {counts}. Of those marked ok, {percent(test['error_rate_of_ok'])} were wrong "
        f"({interval(test, 'error_rate_of_ok')})."
    )


def warnings(metrics: Metrics) -> Iterator[str]:
    """Yields each measured reason to distrust the score."""
    test = metrics["test"]
    low, high = test["intervals"]["accuracy"]
    if low <= largest_share(test):
        yield (
            "The model is not shown to beat naming the largest class every time, which scores "
            f"{percent(largest_share(test))} here."
        )
    if high - low > _WIDE:
        yield (
            f"The score is rough: it rests on {counted(test['groups'], 'group')} of photos. Test "
            "on more leaves, or cross-validate with --config.folds=5."
        )
    for shortcut in metrics["shortcuts"]:
        if shortcut["found"]:
            yield (
                f"Shortcut: {shortcut['clue']} alone can score {shortcut['accuracy']:.0%} on these "
                f"photos, where chance is {shortcut['chance']:.0%}. The model may owe part of its "
                "score to how they were taken. Test it on photos from elsewhere."
            )
    claimed, of_ok = metrics["calibration"]["error_rate"], test["intervals"]["error_rate_of_ok"]
    if claimed and of_ok and of_ok[0] > claimed:
        yield f"On these photos, ok answers are wrong more often than the {claimed:.1%} claimed."
    if test["statuses"]["unknown"] > test["count"] / 4:
        yield "Many of these photos are unlike those that the model was trained on."


def advice(metrics: Metrics) -> str:
    """What would most likely give a better model, if anything plainly would."""
    if not metrics.get("from_scratch") or metrics["drawn"]:
        return ""
    count = metrics["photos"]["train"]
    if count >= _FEW_IN_A_CLASS * len(metrics["classes"]):
        return ""
    return (
        f"This network learned from scratch on only {counted(count, 'photo')}. With so few, "
        "a pretrained one usually does better: try --config=finetune."
    )


def largest_share(test: Metrics) -> float:
    return max(of_class["count"] for of_class in test["per_class"].values()) / test["count"]


def describe(metrics: Metrics) -> str:
    test = metrics["test"]
    parts = [(name, "recall", scores) for name, scores in test["per_class"].items()]
    parts += [(f"fold-{k}", "accuracy", x) for k, x in enumerate(metrics.get("folds", ()), 1)]
    lines = [headline(metrics), *_table(parts)]
    if sources := metrics["sources"]:
        lines += ["By source:", *_table([(name, "accuracy", x) for name, x in sources.items()])]
    lines += [statuses(metrics), f"Calibration error {test['calibration_error']:.3f}."]
    if "robustness" in metrics:
        lines += _robustness(metrics["robustness"])
    notes = [metrics["calibration"]["note"], *warnings(metrics), *metrics["notes"], advice(metrics)]
    lines += [line for note in notes for line in note.split("\n") if line]
    return "\n".join(map(printable, lines))


def _table(rows: list[tuple[str, str, Metrics]]) -> Iterator[str]:
    width = max(len(name) for name, _, _ in rows)
    for name, score, of in rows:
        found = f"{percent(of[score]):>6} of {of['count']:<6,} ({interval(of, score)})"
        yield f"  {name:<{width}}  {found if of['count'] else 'no photos'}"


def training_mark(curve: Metrics) -> str:
    return "trained for" if curve["trained_for"] else "kept out of training"


def _robustness(robustness: Metrics) -> Iterator[str]:
    clean = percent(robustness["clean"]["accuracy"])
    yield f"Accuracy on photos spoilt at {robustness['side']} px (unspoilt: {clean}):"
    for curve in robustness["curves"].values():
        yield f"  {curve['title']} ({curve['unit']}), {training_mark(curve)}"
        yield "  " + "".join(
            f"{point['level']:>7g}: {percent(point['accuracy']):>6}" for point in curve["points"]
        )
