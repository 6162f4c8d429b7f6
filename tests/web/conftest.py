import contextlib
import threading

import pytest

from jaxleaf.web.server import build_server, listen
from tests.web.support import ByColour


@pytest.fixture
def serving():
    """Starts a server for a classifier, on a thread and a free port, and returns its port."""
    with contextlib.ExitStack() as stack:

        def start(classifier=None, names=()):
            listener = stack.enter_context(listen("127.0.0.1", 0))
            server = build_server(classifier or ByColour(), names)
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return listener.getsockname()[1]

        yield start


@pytest.fixture
def port(serving):
    return serving()
