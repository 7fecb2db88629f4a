"""Sharing the model among the requests that arrive together."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from captioner.decoding.captions import Caption
from captioner.decoding.options import Decoding
from captioner.inference.base import Captioner
from captioner.pictures.loading import ImageError

# Kernels are compiled and cached for each size of batch, at a cost in time and memory, so only these few are used.
BATCH_SIZES = (1, 2, 4, 8, 16, 32)


class _Job(NamedTuple):
    picture: bytes
    settings: tuple[Decoding, bool]  # Only jobs with equal settings can share a batch.
    result: Future[list[Caption] | ImageError]


class Batcher:
    """The model has one thread. A batch is made of what arrived while it was busy, so a lone request starts at once."""

    def __init__(self, captioner: Captioner) -> None:
        self._captioner = captioner
        self._waiting: list[_Job] = []  # oldest first
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "model")

    def submit(self, picture: bytes, options: Decoding, *, explain: bool = False) -> Future[list[Caption] | ImageError]:
        job = _Job(picture, (options, explain), Future())
        with self._lock:
            self._waiting.append(job)
        self._thread.submit(self._run_batch)  # If an earlier call has taken this job along, this one finds no work.
        return job.result

    def _take_batch(self) -> list[_Job]:
        """The oldest job and others like it, less any that were cancelled."""
        with self._lock:
            alike = [job for job in self._waiting if job.settings == self._waiting[0].settings]
            batch = alike[: max(size for size in BATCH_SIZES if size <= len(alike))] if alike else []
            for job in batch:
                self._waiting.remove(job)
        return [job for job in batch if job.result.set_running_or_notify_cancel()]

    def _run_batch(self) -> None:
        if not (batch := self._take_batch()):
            return
        options, explain = batch[0].settings
        try:
            results = self._captioner.stream([job.picture for job in batch], options, explain=explain)
            for job, (_, result) in zip(batch, results, strict=True):
                job.result.set_result(result)
        except Exception as error:  # A bad picture is only a result, so this is the fault of the options or the model.
            for job in batch:
                if not job.result.done():
                    job.result.set_exception(error)
