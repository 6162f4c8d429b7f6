"""From a config, a SOURCE and changes to the checked config of a run."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxleaf.core.config import ConfigSource, load_config, network_options
from jaxleaf.core.errors import UserError
from jaxleaf.inference.storage import find_model, read_description
from jaxleaf.models.pretrained import with_architecture
from jaxleaf.models.registry import build_network, check_sections, with_tuples
from jaxleaf.workflows.sources import Sources, listed


def checked_config(
    source: ConfigSource, data: Sources | None, overrides: Mapping[str, Any]
) -> ConfigDict:
    """Loads a config and checks all of it, its network's options too, before any work is done.

    The result also holds what the model of `init_from`, or else published weights, dictate.
    """
    return completed_config(requested_config(source, data, overrides))


def requested_config(
    source: ConfigSource, data: Sources | None, overrides: Mapping[str, Any]
) -> ConfigDict:
    """The first half of `checked_config`, which settles the network and downloads nothing."""
    changes = dict(overrides)
    if data is not None:
        first, *more = listed(data)
        changes |= {"data.source": first, "data.more_sources": tuple(more)}
    config = load_config(source, changes)
    check_sections(config)
    return _with_parents_network(config, changes) if config.init_from else config


def completed_config(config: ConfigDict) -> ConfigDict:
    """The second half, which reads the architecture of published weights and checks the network."""
    if not config.init_from and (
        options := with_architecture(config.network, network_options(config))
    ):
        config = load_config(ConfigDict({**config, config.network: options}))
    build_network(config.network, network_options(config), 2).check(config.image_size)
    return config


def _with_parents_network(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    parent = read_description(find_model(config.init_from))
    name, options = parent["network"]["name"], with_tuples(parent["network"]["options"])
    taken = {"network": name, name: options, "image_size": parent["preprocessing"]["image_size"]}
    config = load_config(ConfigDict({**config, **taken}), changes)
    if network_options(config).get("weights") != options.get("weights"):
        raise UserError("init_from gives the weights. Do not name published ones beside it.")
    return config
