"""What a person sees of a run: a progress bar and TensorBoard scalars."""

import time
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event

from jaxleaf.core.progress import progress_bar
from jaxleaf.training.checkpoints import Record
from jaxleaf.training.hosts import is_main_process

_LOG_EVERY = 20


class Monitor:
    """Shows nothing, and writes nothing, outside the main process."""

    def __init__(self, folder: Path, start: int, steps: int, batch_size: int) -> None:
        main = is_main_process()
        self._batch_size = batch_size
        self._writer = None
        if main:
            folder.mkdir(parents=True, exist_ok=True)
            # Not `SummaryWriter`, whose thread dies on a full disk and leaves the run waiting.
            self._writer = EventsWriter(str(folder / "events"))
            # Steps after the checkpoint are taken again, so TensorBoard must drop their scalars.
            self._writer.write_event(Event(step=start + 1, session_log={"status": "START"}))
        self._bar = progress_bar("Training", steps, "step", initial=start, disable=not main)
        self._step = start
        self._losses: list[float] = []
        self._since = time.perf_counter()
        self._validation = ""

    def stepped(self, losses: list[float]) -> None:
        self._step += len(losses)
        self._losses += losses
        if len(self._losses) >= _LOG_EVERY:
            self._log_steps()
        self._bar.update(len(losses))

    def validated(self, record: Record) -> None:
        self._validation = f", validation {record['validation/accuracy']:.1%}"
        self._log_steps()
        self._write({name: value for name, value in record.items() if name != "step"})

    def _log_steps(self) -> None:
        if not self._losses:
            return
        now = time.perf_counter()
        loss = sum(self._losses) / len(self._losses)
        speed = len(self._losses) * self._batch_size / (now - self._since)
        self._write({"train/loss": loss, "train/images_per_second": speed})
        self._bar.set_postfix_str(
            f"loss {loss:.3f}, {speed:,.0f} images/s{self._validation}", refresh=False
        )
        self._losses, self._since = [], now

    def _write(self, scalars: Record) -> None:
        if self._writer:
            summary = {"value": [{"tag": tag, "simple_value": x} for tag, x in scalars.items()]}
            self._writer.write_event(Event(wall_time=time.time(), step=self._step, summary=summary))
            self._writer.flush()

    def close(self) -> None:
        self._bar.close()
        if self._writer:
            self._writer.close()
