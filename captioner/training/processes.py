"""The processes that `torchrun` started, or else this one alone."""

import atexit
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from captioner.errors import CaptionerError
from captioner.runtime import Runtime

Item = TypeVar("Item")


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """This process's items. Unlike DistributedSampler it repeats none to make the shares equal."""
        return items[self.rank :: self.count]

    def gather(self, work: Callable[[], Item]) -> list[Item]:
        """Every process's result. If one fails they all do, instead of waiting for it."""
        if self.count == 1:
            return [work()]
        results: list[Any] = [None] * self.count
        try:
            own: Item | Exception = work()
        except (CaptionerError, OSError) as error:
            own = error
        distributed.all_gather_object(results, own)
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results

    def on_main(self, work: Callable[[], Item]) -> Item:
        """Do the work in the main process only, and give every process its result, which should be small."""
        return self.gather(lambda: work() if self.is_main else None)[0]  # type: ignore[return-value]

    def sum(self, tensor: Tensor) -> Tensor:
        """A CPU tensor is summed without waiting for any GPU."""
        if self.count > 1:
            tensor = tensor.clone()
            distributed.all_reduce(tensor)
        return tensor


def join_processes(device: str, precision: str) -> tuple[Processes, Runtime]:
    runtime = Runtime.choose(device, precision)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return Processes(), runtime
    on_cuda = runtime.device.type == "cuda"
    runtime = Runtime.choose(f"cuda:{os.environ['LOCAL_RANK']}" if on_cuda else "cpu", precision)
    if on_cuda:
        torch.cuda.set_device(runtime.device)
    if not distributed.is_initialized():  # A sweep's runs share one group: it cannot be made twice in one launch.
        # Processes wait for each other while the feature cache fills, which can take hours.
        distributed.init_process_group("cpu:gloo,cuda:nccl" if on_cuda else "gloo", timeout=timedelta(hours=6))
        atexit.register(distributed.destroy_process_group)
    return Processes(distributed.get_rank(), distributed.get_world_size()), runtime
