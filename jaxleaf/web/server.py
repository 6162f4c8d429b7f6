"""`serve`: a trained model behind a web page and an HTTP API."""

import errno
import ipaddress
import logging
import socket
from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

import jaxleaf
from jaxleaf.core.errors import UserError
from jaxleaf.core.progress import say
from jaxleaf.core.runs import PathLike
from jaxleaf.inference.answers import DRAWN_WARNING
from jaxleaf.inference.classifier import Classifier

if TYPE_CHECKING:
    import uvicorn

MAX_CONNECTIONS = 512  # any more get 503
GRACE_SECONDS = 5  # for the requests under way when the server is told to stop


def serve(
    model: PathLike | Classifier,
    port: int = 8000,
    host: str = "127.0.0.1",
    allow_host: Iterable[str] = (),
) -> None:
    """Answers requests until Ctrl-C or SIGTERM.

    Args:
        model: a run folder, its `model/` folder, an ONNX file, or a loaded model.
        port: 0 takes any free one.
        host: the address to listen on; "0.0.0.0" is open to the whole network.
        allow_host: other names under which clients reach the server, such as a proxy's.
    """
    if not all(map(find_spec, ("fastapi", "python_multipart", "uvicorn"))):
        raise UserError(
            "serve needs the extra [serve]. Run: pip install fastapi python-multipart uvicorn"
        )
    names = [host, *([allow_host] if isinstance(allow_host, str) else allow_host)]
    with listen(host, port) as listener:  # first, so that a busy port is reported at once
        classifier = model if isinstance(model, Classifier) else jaxleaf.load(model)
        side = classifier.image_size
        classifier.scores(np.zeros((1, side, side, 3), np.uint8))  # compiles before anyone waits
        if classifier.drawn:
            say(DRAWN_WARNING)
        bound, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        if not address.is_loopback:
            machine = socket.gethostname()
            names += [machine, f"{machine.partition('.')[0]}.local"]
            say(f"Anyone who can reach this machine's port {port} can use the model.")
        server = build_server(classifier, names)
        shown = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
        say(f"Serving at http://{shown}:{port}/ until Ctrl-C.")
        server.run([listener])


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port < 2**16:
        raise UserError(f"--port must be from 0 to 65535, not {port}.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} is in use. Stop what listens there, or give another --port."
        elif error.errno == errno.EACCES:
            message = f"Port {port} is closed to this user. Give a --port above 1023."
        else:
            message = (
                f"This machine has no address {host}. Give --host=0.0.0.0 for all that it has."
            )
        raise UserError(message) from error
    # asyncio sets this only on sockets of its own making. Without it, an answer waits for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def build_server(classifier: Classifier, names: Iterable[str] = ()) -> "uvicorn.Server":
    import uvicorn

    from jaxleaf.web.app import build_app

    logging.getLogger("python_multipart").setLevel(logging.ERROR)  # its warnings quote uploads
    config = uvicorn.Config(
        build_app(classifier, names),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    return uvicorn.Server(config)
