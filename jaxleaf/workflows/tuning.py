"""Training a pretrained network: its frozen layers run once, and the loop trains the rest."""

import dataclasses
import shutil
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxleaf.analysis.novelty import picture_traits, profiles_of
from jaxleaf.core.errors import UserError
from jaxleaf.core.files import write_text
from jaxleaf.core.progress import say
from jaxleaf.data.batches import Examples, Indices
from jaxleaf.data.dataset import Dataset
from jaxleaf.data.views import Views, plan_views
from jaxleaf.inference.model import Model, Readings
from jaxleaf.models.backbone import PACE, AfterFrozen, Backbone, scale_published
from jaxleaf.models.network import Variables, infer
from jaxleaf.models.pretrained import published_variables
from jaxleaf.training.frozen import StoredMaps, store_maps
from jaxleaf.training.hosts import failing_together, is_main_process, on_main_process
from jaxleaf.training.loop import Trained, fit
from jaxleaf.training.trainer import Start
from jaxleaf.workflows.lineage import weights_digest

_VIEWS = "views"  # in the run folder, until the model is built
_BATCH = 16


@dataclasses.dataclass(frozen=True)
class StoredReader:
    """Reads training and validation photos from their stored maps, which spares most layers."""

    dataset: Dataset
    views: Views
    maps: StoredMaps
    later: AfterFrozen
    variables: Variables

    def readings(self, photos: Indices) -> Readings:
        parts = []
        for batch in np.resize(photos, (-(-len(photos) // _BATCH), _BATCH)):
            maps = self.maps.read(self.views.rows_of_plain(batch))
            _, embeddings, logits = jax.device_get(_infer(self.later, self.variables, maps))
            traits = picture_traits(self.dataset.images(batch))
            parts.append((embeddings, logits, profiles_of(embeddings, ()), traits))
        return Readings(*(np.concatenate(x)[: len(photos)] for x in zip(*parts, strict=True)))

    def remove(self) -> None:
        shutil.rmtree(self.maps.folder)


_infer = jax.jit(infer, static_argnums=0)


def tune(
    config: ConfigDict,
    model: Model,
    dataset: Dataset,
    train: Indices,
    validation: Indices,
    folder: Path,
) -> tuple[Trained, StoredReader]:
    """Goes on from the model's variables or, if it has none, from its published weights."""
    network = model.network
    assert isinstance(network, Backbone)
    with failing_together():
        given = model.variables or published_variables(network, config.image_size)
    digest = weights_digest(dataclasses.replace(model, variables=given))
    on_main_process(lambda: _require_same_weights(folder, digest, network.weights))

    views = plan_views(config, train, validation)
    if is_main_process():
        say(
            f"{network.blocks - network.tuned} of {network.blocks} blocks are frozen. They see "
            f"each photo once, and {len(views.changed):,} changed views."
        )
    maps = store_maps(config, network, given, views, dataset.images, folder / _VIEWS)

    def examples(rows: Indices) -> Examples:
        return Examples(dataset.labels[views.photos[rows]], lambda some: maps.read(rows[some]))

    later = AfterFrozen(num_classes=network.num_classes, whole=network)
    learning = jax.eval_shape(later.init, jax.random.key(0), np.zeros((1, *maps.shape), "f"))
    own = {
        kind: {name: layer for name, layer in given[kind].items() if name in names}
        for kind, names in learning.items()
    }
    sides = examples(views.rows_for_training(train)), examples(views.rows_of_plain(validation))
    start = Start(later, scale_published(own, 1 / PACE), maps.shape)
    trained = fit(config, network.num_classes, *sides, folder, start=start)

    learned = scale_published(trained.variables, PACE)
    whole = {kind: {**layers, **learned.get(kind, {})} for kind, layers in given.items()}
    on_device = jax.device_put(trained.variables, jax.local_devices()[0])
    return trained._replace(variables=whole), StoredReader(dataset, views, maps, later, on_device)


def _require_same_weights(folder: Path, digest: str, weights: str) -> None:
    """A folder's weights may have been replaced since the run was stopped."""
    stamp = folder / _VIEWS / "weights.sha256"
    if not stamp.exists():
        write_text(stamp, digest)
    if stamp.read_text() != digest:
        raise UserError(
            f"{folder} began with other weights than {weights} now holds. Choose a new --workdir."
        )
