"""From a folder of leaf photos to a crop disease classifier that you can trust."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxleaf.core.errors import UserError as UserError
    from jaxleaf.inference.loading import load_either as load  # noqa: F401
    from jaxleaf.photos.reader import read_photo as read_photo
    from jaxleaf.web.server import serve as serve
    from jaxleaf.workflows.amplification import amplification as amplification
    from jaxleaf.workflows.audit import audit as audit
    from jaxleaf.workflows.compare import compare as compare
    from jaxleaf.workflows.evaluate import evaluate as evaluate
    from jaxleaf.workflows.export import export as export
    from jaxleaf.workflows.predict import predict as predict
    from jaxleaf.workflows.reproduce import reproduce as reproduce
    from jaxleaf.workflows.scale import scale as scale
    from jaxleaf.workflows.train import train as train

__version__ = "0.1.0"

# Imported on first use, so that `--help` and `read_photo` do not wait for JAX or TFDS.
_EXPORTS = {
    "UserError": "core.errors",
    "read_photo": "photos.reader",
    "load": "inference.loading:load_either",
    "amplification": "workflows.amplification",
    "audit": "workflows.audit",
    "compare": "workflows.compare",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "predict": "workflows.predict",
    "reproduce": "workflows.reproduce",
    "scale": "workflows.scale",
    "serve": "web.server",
    "train": "workflows.train",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'jaxleaf' has no attribute {name!r}")
    module, _, own_name = _EXPORTS[name].partition(":")
    return getattr(importlib.import_module(f"jaxleaf.{module}"), own_name or name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_EXPORTS])
