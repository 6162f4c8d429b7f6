import re
import signal
import sys
import time

import pytest

import jaxleaf
from jaxleaf.cli.main import run as command
from jaxleaf.web import server
from tests.support import finish, start
from tests.web.support import ByColour, ask, begin, connect, form, plain, reply


@pytest.mark.parametrize(("number", "onnx"), [(signal.SIGINT, False), (signal.SIGTERM, True)])
def test_a_signal_lets_the_request_under_way_finish(run, tmp_path, number, onnx):
    model = jaxleaf.export(run, tmp_path / "model.onnx") if onnx else run.path
    process = start("serve", f"--model={model}", "--port=0")
    try:
        line = process.stderr.readline()
        port = int(re.fullmatch(r"Serving at http://127.0.0.1:(\d+)/ until Ctrl-C.\n", line)[1])
        body, headers = form([("private.png", plain())])
        with connect(port) as connection:
            begin(connection, body, headers, sent=100)
            assert ask(port, "/model")[1]["heatmaps"] != onnx
            process.send_signal(number)
            time.sleep(0.4)
            connection.send(body[100:])
            assert reply(connection)[0] == 200
        assert finish(process, 128 + number) == ("", "\nStopped.\n")
    finally:
        process.kill()


def test_a_busy_or_impossible_port_is_named(capsys):
    with server.listen("127.0.0.1", 0) as other:
        busy = other.getsockname()[1]
        for port, words in {busy: f"Port {busy} is in use", 70000: "from 0 to 65535"}.items():
            assert command(["serve", "--model=unread", f"--port={port}"]) == 2
            assert words in capsys.readouterr().err


def test_the_extra_is_named_if_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(jaxleaf.UserError, match=r"\[serve\]"):
        jaxleaf.serve("unread")


def test_by_default_it_listens_on_loopback_and_warns_of_drawn_leaves(monkeypatch, capsys):
    addresses = []
    monkeypatch.setattr(jaxleaf, "load", lambda _: ByColour(drawn=True))
    monkeypatch.setattr("uvicorn.Server.run", lambda _, x: addresses.append(x[0].getsockname()[0]))
    assert command(["serve", "--model=drawn", "--port=0"]) == 0
    assert addresses == ["127.0.0.1"]
    out, err = capsys.readouterr()
    assert not out and "drawn leaves" in err


def test_a_loaded_model_is_served(monkeypatch):
    served, model = [], ByColour()
    monkeypatch.setattr("jaxleaf.web.app.build_app", lambda given, _: served.append(given))
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    jaxleaf.serve(model, port=0)
    assert served[0] is model


def test_the_flags_name_the_hosts_that_it_answers_to(monkeypatch):
    given = []
    monkeypatch.setattr(jaxleaf, "load", lambda _: ByColour())
    monkeypatch.setattr("jaxleaf.web.app.build_app", lambda _, names: given.extend(names))
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    flags = ["--host=localhost", "--allow_host=a.example", "--allow_host=b.example"]
    assert command(["serve", "--model=any", "--port=0", *flags]) == 0
    assert given == ["localhost", "a.example", "b.example"]
