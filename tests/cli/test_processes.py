"""Real processes: killed, interrupted, competing, and working together."""

import resource
import shutil
import signal
import socket
import time

import chex
import pytest

import jaxleaf
from jaxleaf.core.cache import cache_folder
from jaxleaf.core.files import read_json
from tests.support import finish, start, tiny_flags

LONG = tiny_flags(steps=360, evaluate_every=30)


def wait_for(process, folder, pattern):
    deadline = time.monotonic() + 200
    while not any(folder.glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def kill(process):
    process.kill()
    finish(process, -signal.SIGKILL)


@pytest.fixture(scope="module")
def reference(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    finish(start(*LONG, f"--data={photos}", f"--workdir={folder}"))
    return folder


def test_a_run_that_is_killed_and_interrupted_ends_as_an_unbroken_one(reference, photos, tmp_path):
    folder, own_cache = tmp_path / "run", tmp_path / "cache"
    shutil.copytree(cache_folder("compiled"), own_cache / "compiled")

    def again():
        return start(*LONG, f"--data={photos}", f"--workdir={folder}", JAXLEAF_CACHE=str(own_cache))

    wait_for(process := again(), own_cache, "datasets/*/*")  # while the data is prepared
    kill(process)

    wait_for(process := again(), folder, "split.csv")  # before the loop can save anything
    process.send_signal(signal.SIGINT)
    assert "Stopped" in finish(process, 128 + signal.SIGINT)[1]

    wait_for(process := again(), folder, "checkpoints/*tmp*")  # in the middle of a save
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(jaxleaf.UserError, match="busy"):
        jaxleaf.train("dacnn", photos, folder)
    kill(process)

    for stop in (signal.SIGTERM, signal.SIGINT):
        shutil.rmtree(folder / "tensorboard")
        wait_for(process := again(), folder, "tensorboard/*")
        process.send_signal(stop)
        assert "Stopped and saved at step" in finish(process, 128 + stop)[1]

    assert "Resuming from step" in finish(again())[1]
    for name in ("model/weights.safetensors", "metrics.json", "predictions.csv", "split.csv"):
        assert (folder / name).read_bytes() == (reference / name).read_bytes(), name


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_gets_one_message_and_loses_nothing(reference, photos, tmp_path):
    def fill_disk(process):  # a write past this size of file fails in the same way
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (3000, 3000))
        return finish(process, 2)[1]

    arguments = [*LONG, f"--data={photos}", f"--workdir={tmp_path / 'run'}"]
    caching = start(*arguments, JAXLEAF_CACHE=str(tmp_path / "cache"), PYTHONDONTWRITEBYTECODE="1")
    assert "File too large). Make room" in fill_disk(caching)

    wait_for(process := start(*arguments), tmp_path, "run/checkpoints/30")
    assert "File too large" in fill_disk(process)
    assert "Resuming from step 30" in finish(start(*arguments))[1]
    for name in ("model/weights.safetensors", "metrics.json"):
        assert (tmp_path / "run" / name).read_bytes() == (reference / name).read_bytes(), name


def start_two_hosts(*arguments, folders=(None, None)):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--num_processes=2"]
    return [start(*arguments, *cluster, f"--process_id={n}", cwd=folders[n]) for n in range(2)]


def assert_same_training(folder, reference):
    ours, theirs = (read_json(run / "metrics.json") for run in (folder, reference))
    chex.assert_trees_all_close(ours["history"], theirs["history"], atol=1e-4)
    assert ours["test"]["confusion"] == theirs["test"]["confusion"]
    weights = [jaxleaf.load(run).variables for run in (folder, reference)]
    chex.assert_trees_all_close(*weights, atol=2e-3)


def test_two_hosts_equal_one(reference, photos, tmp_path):
    hosts = start_two_hosts(*LONG, f"--data={photos}", f"--workdir={tmp_path}")
    outputs = [finish(host)[0] for host in hosts]
    assert ["Test accuracy" in out for out in outputs] == [True, False]
    assert len(read_json(tmp_path / "config.json")["devices"]) == 2
    assert_same_training(tmp_path, reference)


def test_two_streaming_hosts_stop_together_and_resume_on_one_device(reference, photos, tmp_path):
    arguments = [*LONG, f"--data={photos}", f"--workdir={tmp_path}"]
    hosts = start_two_hosts(*arguments, "--config.data.loading=stream")
    wait_for(hosts[0], tmp_path, "checkpoints/30")
    hosts[1].terminate()
    for host in hosts:
        assert "Stopped and saved at step" in finish(host, 128 + signal.SIGTERM)[1]
    assert "Resuming from step" in finish(start(*arguments))[1]
    assert_same_training(tmp_path, reference)


def test_hosts_that_share_no_folder_say_so(tmp_path):
    (tmp_path / "other").mkdir()
    hosts = start_two_hosts(*LONG, "--workdir=run", folders=(tmp_path, tmp_path / "other"))
    for host in hosts:
        assert "not every host sees run" in finish(host, 2)[1]
