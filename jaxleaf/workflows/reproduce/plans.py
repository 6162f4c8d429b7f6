"""What each study trains: its arms, and what a budget changes in the paper's own setting."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxleaf.core.config import load_config, network_options
from jaxleaf.core.errors import UserError
from jaxleaf.core.runs import PathLike
from jaxleaf.workflows.recipes import checked_config

CHECKS = 10  # validations in a run that a budget has shortened, as in DACNN's paper

Changes = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Arm:
    """One setting, trained once for each seed.

    Attributes:
        changes: to the paper's config. They make the arm what it is, under any budget.
        split: "leaf", "image", or "copies": by image, after the augmented copies were made.
        measures: what is scored besides the last weights on the test side: "noise", "curve" (the
            test side at each validation), "heads" or "copies" (those of the test photos).
    """

    name: str
    title: str
    changes: Changes = dataclasses.field(default_factory=dict)
    split: str = "leaf"
    measures: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Budget:
    """How a study is made cheaper.

    Attributes:
        changes: to every arm's config.
        by_network: further changes, to the arms of one network.
        by_arm: further changes, to one arm.
        options: changes to one network's own fields.
        one_seed: the networks that are trained once.
        most_photos: on each side of a split, or 0 for all.
    """

    changes: Changes = dataclasses.field(default_factory=dict)
    by_network: Mapping[str, Changes] = dataclasses.field(default_factory=dict)
    by_arm: Mapping[str, Changes] = dataclasses.field(default_factory=dict)
    options: Mapping[str, Changes] = dataclasses.field(default_factory=dict)
    seeds: int = 3
    one_seed: tuple[str, ...] = ()
    most_photos: int = 0


@dataclasses.dataclass(frozen=True)
class Trial:
    arm: Arm
    config: ConfigDict

    @property
    def name(self) -> str:
        return f"{self.arm.name}-seed{self.config.seed}"


_AFTER, _BEFORE = {"augment.dacnn": True}, {"augment.dacnn": False}
_NO_HORB = {"horesnet.horb": False}

ARMS = {
    "hores": (
        Arm("conventional", "Conventional", _NO_HORB, measures=("noise",)),
        Arm("feedback", "Feedback", {**_NO_HORB, "horesnet.feedback": True}, measures=("noise",)),
        Arm("horesnet", "HOResNet", measures=("noise",)),
        Arm("by_image", "Split by image (leaky)", split="image"),
        Arm("after", "Split by image, then augmented (leaky)", _AFTER, "image", ("copies",)),
        Arm("before", "Augmented, then split by image (leaky)", _BEFORE, "copies"),
    ),
    "dacnn": (
        Arm("dacnn", "DACNN", measures=("curve", "heads")),
        Arm("lenet5", "LeNet-5", {"network": "lenet5"}, measures=("curve",)),
        Arm("alexnet", "AlexNet", {"network": "alexnet"}, measures=("curve",)),
        Arm("zfnet", "ZFNet", {"network": "zfnet"}, measures=("curve",)),
        Arm("inception_v3", "Inception V3", {"network": "inception_v3"}, measures=("curve",)),
        Arm("after", "Split by image, then augmented (leaky)", _AFTER, "image", ("copies",)),
        Arm("before", "Augmented, then split by image (leaky)", _BEFORE, "copies"),
    ),
}

_SMALL = {"image_size": 64, "batch_size": 32, "schedule": "one_cycle"}
_NARROW: dict[str, Changes] = {
    "dacnn": {"widths": (16, 32, 64)},
    "alexnet": {"dense": 1024},
    "zfnet": {"dense": 1024},
}

BUDGETS = {
    "hores": {
        "smoke": Budget({**_SMALL, "steps": 20}, seeds=1, most_photos=96),
        "cpu": Budget(
            {**_SMALL, "steps": 2400, "learning_rate": 4e-3},
            by_arm={"after": {"steps": 1200}, "before": {"steps": 1200}},
        ),
        "paper": Budget(),
    },
    "dacnn": {
        "smoke": Budget(
            {**_SMALL, "steps": 10},
            {"inception_v3": {"image_size": 75}},
            options=_NARROW,
            seeds=1,
            most_photos=96,
        ),
        "cpu": Budget(
            {**_SMALL, "steps": 3200},
            {
                # Under a straight fall, its validation score still rose to the last step.
                "dacnn": {"learning_rate": 2e-3, "steps": 5000, "schedule": "cosine"},
                "lenet5": {"learning_rate": 1e-3},
                # A step of these costs up to ten of DACNN's, so they only begin to train.
                "alexnet": {"learning_rate": 5e-4, "steps": 400, "evaluate_every": 80},
                "zfnet": {"learning_rate": 5e-4, "steps": 400, "evaluate_every": 80},
                "inception_v3": {
                    "learning_rate": 2e-3,
                    "steps": 250,
                    "evaluate_every": 50,
                    "image_size": 75,
                },
            },
            options=_NARROW,
            one_seed=("alexnet", "zfnet", "inception_v3"),
        ),
        "paper": Budget(),
    },
}


def find_budget(paper: str, budget: str) -> Budget:
    if paper not in ARMS:
        raise UserError(f"There is no paper {paper!r} to reproduce. Choose {' or '.join(ARMS)}.")
    if budget not in BUDGETS[paper]:
        raise UserError(f"There is no budget {budget!r}. Choose {', '.join(BUDGETS[paper])}.")
    return BUDGETS[paper][budget]


def plan_trials(paper: str, budget: Budget, data: PathLike | None) -> list[Trial]:
    """Returns the trials with checked configs: every arm's first seed, then the second seeds."""
    configs = [_arm_config(paper, arm, budget, data) for arm in ARMS[paper]]
    return [
        Trial(arm, load_config(config, {"seed": seed}))
        for seed in range(budget.seeds)
        for arm, config in zip(ARMS[paper], configs, strict=True)
        if seed == 0 or config.network not in budget.one_seed
    ]


def _arm_config(paper: str, arm: Arm, budget: Budget, data: PathLike | None) -> ConfigDict:
    split_by = "group" if arm.split == "leaf" else "image"
    config = load_config(f"{paper}:paper", {**arm.changes, "data.split_by": split_by})
    network = config.network
    if network in budget.options:
        config.unlock()[network] = {**network_options(config), **budget.options[network]}
    changes = {**budget.changes, **budget.by_network.get(network, {})}
    changes |= budget.by_arm.get(arm.name, {})
    if "steps" in changes:
        changes.setdefault("evaluate_every", changes["steps"] // CHECKS)
    return checked_config(config, data, changes)
