"""The training loop."""

import logging
import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import islice

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from captioner.encoders.extraction import Extractor
from captioner.errors import CaptionerError
from captioner.model.file import pack, save_model
from captioner.training.batches import Batch, Batches, seed_torch
from captioner.training.checkpoint import Checkpoint, Progress
from captioner.training.config import Config
from captioner.training.monitor import report_epoch, warn_if_cut_short
from captioner.training.objectives import Objective
from captioner.training.optimization import Optimization
from captioner.training.processes import Processes
from captioner.training.run_folder import EpochMetrics, RunFolder, best_epoch
from captioner.training.training_set import TrainingSet
from captioner.training.validation import Validation

log = logging.getLogger(__name__)
LOOK_EVERY = 25  # Steps between reads of the loss.


class Trainer:
    def __init__(
        self, config: Config, data: TrainingSet, objective: Objective, extractor: Extractor, processes: Processes
    ) -> None:
        assert config.trainer.epochs and config.trainer.validate_every
        self.config, self.data, self.objective, self.processes = config, data, objective, processes
        self.model, self.runtime, self.folder = objective.model, extractor.runtime, RunFolder(config.output_dir)
        self.batches = Batches(data.examples, self.model.vocabulary, extractor, config, processes)
        self.epochs = config.trainer.epochs
        self.total_steps = self.epochs * self.batches.steps_per_epoch
        self.steps_per_round = config.trainer.validate_every * self.batches.steps_per_epoch  # Between validations.
        self.optimization = Optimization(self.model, config, self.total_steps)
        self.network: nn.Module = DistributedDataParallel(objective) if processes.count > 1 else objective
        self.validation = Validation(data.val, self.model, extractor, config.trainer.val_beam) if data.val else None
        self.progress = Progress()
        # Sums since they were last read. They stay on the device, because reading one makes the host wait for a GPU.
        self.figure_sum, self.figure_count, self.gradient_norms = torch.zeros(3, device=self.runtime.device)
        self.clock = self.last_save = time.monotonic()

    def restore(self, checkpoint: Checkpoint) -> None:
        if checkpoint.corpus != self.data.fingerprint:
            raise CaptionerError(
                f"the pictures or captions have changed since the run began; start a new run with "
                f"init_from={self.folder.path} instead"
            )
        if checkpoint.progress.step > self.total_steps:
            raise CaptionerError(f"trainer.epochs={self.epochs}: the run has already gone further than that")
        self.optimization.load_state_dict(checkpoint.optimization)
        self.progress = checkpoint.progress

    def run(self) -> None:
        """Train to the end. After Ctrl-C or SIGTERM, save and raise KeyboardInterrupt."""
        progress, on_gpu = self.progress, self.runtime.device.type == "cuda"
        workers = 4 * on_gpu if self.config.trainer.workers is None else self.config.trainer.workers
        steps = range(progress.step, self.total_steps)
        with self.batches.load(steps, workers, pin=on_gpu) as updates, stop_requests() as stop:
            if progress.step == 0:
                self.save()  # From here on there is always a checkpoint to go back to.
                if self.config.init_from and self.validation and not progress.history:
                    self.end_round()  # The starting model is the one to beat.
            while progress.step < self.total_steps and not self.out_of_patience():
                self.train_round(updates, stop)
                self.end_round()
                if progress.step < self.total_steps:
                    self.save_if_due(stop)
        warn_if_cut_short(progress.history)

    def train_round(self, updates: Iterator[list[Batch]], stop: threading.Event) -> None:
        """Train up to the next validation."""
        progress, done = self.progress, self.progress.step % self.steps_per_round
        steps = min(self.steps_per_round, self.total_steps - progress.step + done)
        title = f"Epoch {progress.step // self.batches.steps_per_epoch + 1}"
        self.objective.train()
        with tqdm(
            None, title, steps, initial=done, leave=False, disable=None if self.processes.is_main else True
        ) as bar:
            for number, passes in enumerate(islice(updates, steps - done), done + 1):
                self.update(passes)
                bar.update()
                if progress.step % LOOK_EVERY == 0:
                    bar.set_postfix({self.objective.measure: f"{self.read_measure():.2f}"})
                if number < steps:
                    self.save_if_due(stop)

    def update(self, passes: Sequence[Batch]) -> None:
        self.accumulate_gradients(passes)
        self.gradient_norms += self.optimization.step(self.progress.step)
        self.progress.step += 1

    def accumulate_gradients(self, passes: Sequence[Batch]) -> None:
        seed_torch(self.config.seed, self.progress.step, self.processes.rank, 1)
        for batch in passes:
            # Gradients are exchanged in the last pass only.
            no_sync = getattr(self.network, "no_sync", nullcontext) if batch is not passes[-1] else nullcontext
            with no_sync():
                with self.runtime.autocast():
                    loss = self.network(batch.to(self.runtime.device), self.progress.step / self.total_steps)
                # The exchange takes a mean over the processes, not a sum.
                (loss.summed * (batch.weight * self.processes.count)).backward()
            if batch.weight:
                self.figure_sum += loss.figure.detach()
                self.figure_count += loss.terms

    def read_measure(self) -> float:
        """The objective's mean figure in this round. It also stops a run that has blown up, before that is saved."""
        unread = (self.figure_sum, self.figure_count, self.gradient_norms)
        figure_sum, figure_count, gradient_norms = self.processes.sum(torch.stack(unread).cpu()).tolist()
        if not math.isfinite(figure_sum + gradient_norms):
            raise CaptionerError(
                f"the loss is not finite by step {self.progress.step}. The last good checkpoint is kept: go on "
                f"from it with resume={self.folder.path} and a lower trainer.learning_rate"
            )
        for each in unread:
            each.zero_()
        total, count = self.progress.tally
        self.progress.tally = [total + figure_sum, count + figure_count]
        return (total + figure_sum) / max(count + figure_count, 1)

    def end_round(self) -> None:
        """Validate by free decoding, keep the model if it is the best so far, and save."""
        progress = self.progress
        captions: list[str] = []
        row: EpochMetrics = {"epoch": progress.step // self.batches.steps_per_epoch}
        row |= {self.objective.measure: self.read_measure()} if progress.step else {}
        progress.tally = [0.0, 0.0]
        self.objective.eval()
        with self.optimization.averaged():
            language = self.model.language
            if self.validation:
                result, captions, subjects, calibration = self.validation.run(self.processes)
                row |= {name: score for name, score in result.scores.items() if not math.isnan(score)}
                row |= {"intervals": result.intervals, "signature": result.signature}
                row |= {} if subjects is None else {"subjects": subjects}
                language = replace(language, calibration=calibration or language.calibration)
            if self.config.trainer.keep == "last" or not self.validation:
                row["kept"] = True
            progress.history.append(row | {"seconds": self.tick(), "parameters": self.optimization.size})
            if best_epoch(progress.history) is progress.history[-1]:
                self.processes.on_main(lambda: save_model(replace(self.model, language=language), self.folder.model))
        self.processes.on_main(
            lambda: report_epoch(self.folder, progress.history, self.epochs, self.data.val, captions)
        )
        self.save()

    def out_of_patience(self) -> bool:
        history, patience = self.progress.history, self.config.trainer.patience
        if not (patience and history and history[-1]["epoch"] - best_epoch(history)["epoch"] >= patience):
            return False
        log.info("Stopping early: no better validation score in %d epochs.", patience)
        return True

    def save_if_due(self, stop: threading.Event) -> None:
        overdue = time.monotonic() - self.last_save >= 60 * self.config.trainer.checkpoint_minutes
        stopping, overdue = self.processes.sum(torch.tensor([int(stop.is_set()), overdue])).tolist()  # All or none.
        if stopping or overdue:
            self.save()
        if stopping:
            log.warning("Saved at step %d. Continue with resume=%s", self.progress.step, self.folder.path)
            raise KeyboardInterrupt

    def save(self) -> None:
        self.read_measure()
        self.tick()

        def write() -> None:
            state = self.optimization.state_dict()
            Checkpoint(*pack(self.model), state, self.progress, self.data.fingerprint).save(self.folder.checkpoint)

        self.processes.on_main(write)
        self.last_save = time.monotonic()

    def tick(self) -> float:
        """The run's seconds so far, over all its sittings."""
        before, self.clock = self.clock, time.monotonic()
        self.progress.seconds += self.clock - before
        return self.progress.seconds


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a flag, so that the loop stops between steps, where its state is whole."""
    stop = threading.Event()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
