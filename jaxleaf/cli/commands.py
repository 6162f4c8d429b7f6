"""The commands: their flags, and the one workflow that each calls.

Workflows are reached through the package's lazy exports, so that `--help` imports none of them.
"""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import jaxleaf
from jaxleaf.core.errors import UserError
from jaxleaf.core.fields import FIELDS
from jaxleaf.core.plurals import counted


@dataclasses.dataclass(frozen=True)
class Flag:
    value: str  # how the help names its value; "N" is a whole number, and "" a switch
    meaning: str
    repeats: bool = False


@dataclasses.dataclass(frozen=True)
class Command:
    """`run` gets the flags that were given, by name, and returns what is printed."""

    summary: str
    run: Callable[..., object]
    flags: dict[str, Flag]
    required: tuple[str, ...] = ()
    words: str = ""  # how the help names the arguments that are no flags, if it takes any


def _predict(
    words: list[str], model: str, out: str | None = None, heatmaps: str | None = None
) -> str:
    from jaxleaf.inference.answers import HEADER, table_text
    from jaxleaf.workflows.predict import predict_in_batches

    if out:
        count = sum(map(len, predict_in_batches(model, words, out, heatmaps)))
        return f"Wrote {counted(count, 'answer')} to {out}"
    # On a terminal, the rows themselves show the progress.
    batches = predict_in_batches(model, words, out, heatmaps, show_bar=not sys.stdout.isatty())
    for number, batch in enumerate(batches):
        print(("" if number else HEADER) + table_text(batch), end="", flush=True)
    return ""


def _serve(**flags: Any) -> str:
    jaxleaf.serve(**flags)
    return ""


def _reproduce(words: list[str], **flags: str) -> object:
    if len(words) != 1:
        raise UserError("reproduce needs one paper: hores or dacnn.")
    return jaxleaf.reproduce(words[0], **flags)


def _calls(workflow: str) -> Callable[..., object]:
    return lambda **flags: getattr(jaxleaf, workflow)(**flags)


def _calls_on_every_host(workflow: str) -> Callable[..., object]:
    def run(**flags: Any) -> object:
        from jaxleaf.training.hosts import is_main_process, join_cluster

        cluster = {name: flags.pop(name) for name in _CLUSTER if name in flags}
        if cluster.pop("distributed", False) or cluster:
            join_cluster(**cluster)
        result = getattr(jaxleaf, workflow)(**flags)
        return result if is_main_process() else ""

    return run


_CONFIG = Flag(
    "CONFIG", "leafnet, leafnet:best, finetune, hores[:paper], dacnn[:paper], or a file."
)
_DATA = Flag("SOURCE", "A folder of class folders, a zip, a label table or a dataset's name.")
_MODEL = Flag("RUN", "A run folder, or its model/ folder.")
_ANY_MODEL = Flag("RUN", "A run folder, its model/ folder, or an ONNX file.")
_OUT = Flag("DIR", "The folder for the results; by default one under runs/.")
_CLUSTER = {
    "distributed": Flag("", "Join the other hosts of a TPU pod, or of a Slurm or MPI job."),
    "coordinator": Flag("HOST:PORT", "Or join them by hand: the address of process 0,"),
    "num_processes": Flag("N", "the number of processes,"),
    "process_id": Flag("N", "and this one's number, from 0."),
}

COMMANDS = {
    "train": Command(
        "Train a model and score it; the default command. Without --data, on drawn leaves.",
        _calls_on_every_host("train"),
        {
            "config": _CONFIG,
            "data": Flag("SOURCE", f"{_DATA.meaning} Repeat it to add more.", repeats=True),
            "workdir": Flag("RUN", "The run folder; by default one under runs/."),
            **_CLUSTER,
        },
        required=("config",),
    ),
    "predict": Command(
        "Name the class of each photo.",
        _predict,
        {
            "model": _ANY_MODEL,
            "out": Flag("FILE", "A .csv or .json file; by default, print a table."),
            "heatmaps": Flag("DIR", "Also draw there where in each photo the evidence lies."),
        },
        required=("model",),
        words="PHOTO_OR_FOLDER...",
    ),
    "export": Command(
        "Write a model as one ONNX file, which takes photos of any size.",
        lambda **flags: f"Wrote {jaxleaf.export(**flags)}",
        {"model": _MODEL, "out": Flag("FILE", "A .onnx file.")},
        required=("model", "out"),
    ),
    "evaluate": Command(
        "Score a model on labelled photos; by default on its own test split.",
        _calls("evaluate"),
        {
            "model": _MODEL,
            "data": _DATA,
            "robustness": Flag("", "Also score it under noise, blur, JPEG and changes of light."),
            "out": _OUT,
        },
        required=("model",),
    ),
    "compare": Command(
        "Test whether runs, or evaluations, differ on the test photos that they share.",
        lambda words: jaxleaf.compare(*words),
        {},
        words="RUN RUN...",
    ),
    "audit": Command(
        "Check photos for unreadable files, copies, leaks, conflicts and shortcuts.",
        _calls("audit"),
        {
            "data": _DATA,
            "out": _OUT,
            "group_pattern": Flag("REGEX", FIELDS["data.group_pattern"].meaning),
        },
        required=("data",),
    ),
    "serve": Command(
        "Answer for photos on a web page, and over HTTP.",
        _serve,
        {
            "model": _ANY_MODEL,
            "port": Flag("N", "By default 8000; 0 takes any free one."),
            "host": Flag("ADDRESS", "By default 127.0.0.1, this machine alone; 0.0.0.0 for all."),
            "allow_host": Flag("NAME", "Another name by which it is reached.", repeats=True),
        },
        required=("model",),
    ),
    "reproduce": Command(
        "Run a paper's experiments, and set the results beside the paper's.",
        _reproduce,
        {
            "data": _DATA,
            "budget": Flag("smoke|cpu|paper", "Minutes, an hour or two on a laptop, or in full."),
            "out": _OUT,
        },
        words="hores|dacnn",
    ),
    "amplification": Command(
        "Test DACNN's claims about its differential amplification branch.",
        _calls("amplification"),
        {"out": _OUT},
    ),
    "scale": Command(
        "Measure how a config's training step scales. It needs no dataset.",
        _calls_on_every_host("scale"),
        {
            "config": _CONFIG,
            "out": _OUT,
            "trace": Flag("", "Also save a profiler trace."),
            **_CLUSTER,
        },
        required=("config",),
    ),
}
