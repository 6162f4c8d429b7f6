"""Scores of a classifier, from true and predicted class numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxleaf.analysis.intervals import Groups, Interval, resample, share

Labels = Int[np.ndarray, "photos"]

BINS = 15  # of confidence, as in Guo et al. 2017


def confusion_matrix(truth: Labels, predicted: Labels, size: int) -> Int[np.ndarray, "size size"]:
    """Counts the photos of each true class (row) by predicted class (column)."""
    return np.bincount(truth * size + predicted, minlength=size * size).reshape(size, size)


def balanced_accuracy(truth: Labels, predicted: Labels) -> float:
    """The mean recall of the classes that have photos."""
    return float(np.mean([np.mean(predicted[truth == c] == c) for c in np.unique(truth)]))


def cross_entropy(truth: Labels, logits: Float[np.ndarray, "photos classes"]) -> float:
    """The mean of `-log softmax(logits)[truth]`."""
    return float(np.mean(np.logaddexp.reduce(logits, -1) - logits[np.arange(len(truth)), truth]))


def scores(
    truth: Labels, predicted: Labels, groups: Groups, classes: Sequence[str]
) -> dict[str, Any]:
    """Returns the scores of `metrics.json`. A ratio with nothing to count is None.

    Macro F1 averages over the classes that occur, as the truth or as an answer.
    """
    of_class, named = (x[:, None] == np.arange(len(classes))[None] for x in (truth, predicted))
    right = of_class & named
    recall = resample(right, of_class, groups)
    # F1 is 2J / (1 + J), where J is the share that is right of the photos that involve the class.
    f1 = resample(right, of_class | named, groups).map(lambda j: 2 * j / (1 + j))
    ratios = {
        "precision": resample(right, named, groups).each(),
        "recall": recall.each(),
        "specificity": resample(~of_class & ~named, ~of_class, groups).each(),
        "f1": f1.each(),
    }
    overall = {
        "accuracy": share(truth == predicted, groups),
        "balanced_accuracy": recall.mean(),
        "macro_f1": f1.mean(),
    }
    return {
        **with_intervals(overall),
        "count": len(truth),
        "groups": len(np.unique(groups)),
        "per_class": {
            name: {
                "count": int(of_class[:, c].sum()),
                **with_intervals({ratio: each[c] for ratio, each in ratios.items()}),
            }
            for c, name in enumerate(classes)
        },
        "confusion": confusion_matrix(truth, predicted, len(classes)).tolist(),
    }


def with_intervals(estimates: Mapping[str, Interval | None]) -> dict[str, Any]:
    """Lays scores out as `metrics.json` does: each by its name, and again under "intervals"."""
    return {
        **{name: x and x.value for name, x in estimates.items()},
        "intervals": {name: x and [x.low, x.high] for name, x in estimates.items()},
    }


def reliability(
    confidence: Float[np.ndarray, "photos"], right: Bool[np.ndarray, "photos"]
) -> dict[str, Any]:
    """Sorts answers into equal bins of confidence, to see how often each bin's are right.

    The calibration error is `Σ_bins count / photos · |accuracy - confidence|`.
    """
    places = np.minimum((confidence * BINS).astype(int), BINS - 1)
    bins = [
        {
            "count": int(inside.sum()),
            "confidence": float(confidence[inside].mean()),
            "accuracy": float(right[inside].mean()),
        }
        for inside in (places == place for place in np.unique(places))
    ]
    gaps = sum(b["count"] * abs(b["accuracy"] - b["confidence"]) for b in bins)
    return {"calibration_error": gaps / len(right), "reliability": bins}
