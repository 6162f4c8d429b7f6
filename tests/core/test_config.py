from pathlib import Path

import pytest

from jaxleaf.core.config import bundled_configs, load_config
from jaxleaf.core.errors import UserError
from jaxleaf.core.runs import default_run_folder
from jaxleaf.workflows.recipes import checked_config
from tests.models.checkpoints import write_dinov2


@pytest.mark.parametrize(
    "name", [*bundled_configs(), "hores:paper", "dacnn:paper", "leafnet:best", "finetune:resnet"]
)
def test_bundled_configs_are_valid_by_name_and_by_file(name):
    stem, colon, variant = name.partition(":")
    # The whole check of a pretrained network would download its description.
    config = load_config(name) if stem == "finetune" else checked_config(name, None, {})
    assert config == load_config(f"{bundled_configs()[stem]}{colon}{variant}")
    assert (config.data.source == "sample") == (variant != "paper")
    assert (config.keep == "last") == (variant in ("paper", "best") or stem == "finetune")


def test_the_paper_variants_have_the_stated_settings():
    hores, dacnn = load_config("hores:paper"), load_config("dacnn:paper")
    assert (hores.image_size, hores.batch_size, hores.epochs) == (256, 120, 100)
    assert (hores.learning_rate, hores.weight_decay, hores.augment.flips) == (2e-3, 0, False)
    assert (dacnn.steps, dacnn.evaluate_every, dacnn.dacnn.dropout) == (50_000, 5_000, 0.5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("config.epocs = 3", "Did you mean 'epochs'"),
        ("config.augment.flip = True", "Did you mean 'augment.flips'"),
        ("config.horsnet = {'horb': False}", "There is no network 'horsnet'"),
        ("config.horesnet = {'hob': False}", "has no option 'hob'"),
        ("del config.seed", "lacks 'seed'"),
        ("config.epochs = 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_mistake_in_a_config_file_is_named(tmp_path, line, message):
    (file := tmp_path / "mine.py").write_text(
        "from jaxleaf.core.config import default_config\n"
        f"def get_config():\n    config = default_config()\n    {line}\n    return config\n"
    )
    with pytest.raises(UserError, match=message):
        checked_config(file, None, {})


def test_a_name_may_start_with_a_digit_but_holds_no_path():
    assert load_config("hores", {"name": "2024-trial"}).name == "2024-trial"
    with pytest.raises(UserError, match="letters, digits"):
        load_config("hores", {"name": "../trial"})


def test_a_callers_config_is_not_changed():
    config = load_config("hores")
    assert load_config(config, {"learning_rate": 1}).learning_rate == 1
    assert config == load_config("hores")
    with pytest.raises(UserError, match="must be a whole number"):
        load_config(config, {"epochs": "3"})


def test_a_checked_config_holds_the_architecture_of_its_weights(tmp_path):
    fields = {"dinov2.weights": write_dinov2(tmp_path)}
    config = checked_config("finetune", None, fields)
    assert (config.dinov2.width, config.dinov2.depth) == (8, 2)
    assert checked_config(config, None, {}) == config


def test_a_path_never_names_a_built_in_set():
    config = checked_config("hores", [Path("./beans"), "beans"], {})
    assert (config.data.source, *config.data.more_sources) == (str(Path.cwd() / "beans"), "beans")


def test_the_default_folder_changes_with_what_changes_the_result():
    def folder(fingerprint="a", **fields):
        config = load_config("hores", fields).to_dict()
        return default_run_folder(
            {"config": config, "data": {"name": "x", "fingerprint": fingerprint}}
        )

    assert folder() == folder(**{"data.loading": "stream", "data.source": "moved/x"})
    assert len({folder(), folder("b"), folder(seed=1), folder(**{"horesnet.horb": False})}) == 4
