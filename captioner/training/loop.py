"""The training loop."""

import logging
import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from captioner.decoding.options import Decoding
from captioner.encoders.extraction import Extractor
from captioner.errors import CaptionerError
from captioner.inference.on_torch import TorchCaptioner
from captioner.metrics.scorer import Scorer
from captioner.model.file import pack, save_model
from captioner.training.batches import Batch, Batches, seed_torch
from captioner.training.checkpoint import Checkpoint, Progress
from captioner.training.config import Config
from captioner.training.monitor import report_epoch
from captioner.training.objectives import Objective
from captioner.training.optimization import Optimization
from captioner.training.processes import Processes
from captioner.training.run_folder import EpochMetrics, RunFolder, best_epoch
from captioner.training.training_set import TrainingSet

log = logging.getLogger(__name__)
LOOK_EVERY = 25  # Steps between reads of the loss. A read makes the host wait for the GPU.


class Trainer:
    def __init__(
        self, config: Config, corpus: TrainingSet, objective: Objective, extractor: Extractor, processes: Processes
    ) -> None:
        assert config.trainer.epochs and config.trainer.batch_size
        self.config, self.corpus, self.objective, self.processes = config, corpus, objective, processes
        self.model, self.runtime, self.epochs = objective.model, extractor.runtime, config.trainer.epochs
        self.folder = RunFolder(config.output_dir)
        self.batches = Batches(
            corpus,
            self.model.vocabulary,
            extractor,
            batch_size=config.trainer.batch_size,
            captions_per_image=config.trainer.captions_per_image,
            passes=config.trainer.accumulate,
            seed=config.seed,
            processes=processes,
        )
        self.total_steps = self.epochs * self.batches.steps_per_epoch
        self.optimization = Optimization(self.model, config, self.total_steps)
        self.network: nn.Module = DistributedDataParallel(objective) if processes.count > 1 else objective
        self.captioner = TorchCaptioner([self.model], [extractor])
        self.scorer = Scorer([sample.record.captions for sample in corpus.val])
        self.fingerprint = corpus.fingerprint()
        self.progress = Progress()
        self.unread = torch.zeros(3, device=self.runtime.device)  # The objective's (sum, count), and gradient norms.
        self.clock = self.last_save = time.monotonic()

    def restore(self, checkpoint: Checkpoint) -> None:
        if checkpoint.corpus != self.fingerprint:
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
        progress, per_epoch, on_gpu = self.progress, self.batches.steps_per_epoch, self.runtime.device.type == "cuda"
        workers = 4 * on_gpu if self.config.trainer.workers is None else self.config.trainer.workers
        updates = iter(self.batches.load(range(progress.step, self.total_steps), workers, pin=on_gpu))
        with stop_requests() as stop:
            if progress.step == 0:
                self.save()  # From here on there is always a checkpoint to go back to.
                if self.config.init_from and not progress.history:
                    self.end_epoch()  # The starting model is the one to beat.
            while progress.step < self.total_steps and not self.out_of_patience():
                epoch, done = divmod(progress.step, per_epoch)
                self.objective.train()
                hidden = None if self.processes.is_main else True
                with tqdm(None, f"Epoch {epoch + 1}", per_epoch, initial=done, leave=False, disable=hidden) as bar:
                    for passes in islice(updates, per_epoch - done):
                        self.update(passes)
                        bar.update()
                        if progress.step % LOOK_EVERY == 0:
                            bar.set_postfix({self.objective.measure: f"{self.read_measure():.2f}"})
                        if progress.step % per_epoch:
                            self.save_if_due(stop)
                self.end_epoch()
                if progress.step < self.total_steps:
                    self.save_if_due(stop)

    def update(self, passes: Sequence[Batch]) -> None:
        self.accumulate_gradients(passes)
        self.unread[2] += self.optimization.step(self.progress.step)
        self.progress.step += 1

    def accumulate_gradients(self, passes: Sequence[Batch]) -> None:
        seed_torch(self.config.seed, self.progress.step, self.processes.rank, 1)
        for batch in passes:
            # Gradients are exchanged in the last pass only.
            no_sync = getattr(self.network, "no_sync", nullcontext) if batch is not passes[-1] else nullcontext
            with no_sync():
                with self.runtime.autocast():
                    loss, tally = self.network(batch.to(self.runtime.device), self.progress.step / self.total_steps)
                (loss * (batch.weight * self.processes.count)).backward()  # The exchange takes a mean, not a sum.
            self.unread[:2] += tally.detach() * bool(batch.weight)

    def read_measure(self) -> float:
        """The objective's mean figure in this epoch. It also stops a run that has blown up, before that is saved."""
        unread = self.processes.sum(self.unread.cpu())
        if not unread.isfinite().all():
            raise CaptionerError(
                f"the loss is not finite by step {self.progress.step}. The last good checkpoint is kept: go on "
                f"from it with resume={self.folder.path} and a lower trainer.learning_rate"
            )
        tally = self.progress.tally
        tally[:] = (tally[0] + unread[0].item(), tally[1] + unread[1].item())
        self.unread.zero_()
        return tally[0] / max(tally[1], 1)

    def end_epoch(self) -> None:
        """Validate by free decoding, keep the model if it is the best so far, and save."""
        progress, val = self.progress, self.corpus.val
        measure = {self.objective.measure: self.read_measure()} if progress.step else {}
        progress.tally = [0.0, 0.0]
        self.objective.eval()
        with self.optimization.averaged():
            own = self.captioner.caption_samples(self.processes.share(val), Decoding(beam=self.config.trainer.val_beam))
            captions = [""] * len(val)
            for rank, share in enumerate(self.processes.gather(lambda: [caption.text for caption in own])):
                captions[rank :: self.processes.count] = share
            result = self.scorer.score(captions)
            row: EpochMetrics = {
                "epoch": progress.step // self.batches.steps_per_epoch,
                "seconds": self.tick(),
                **measure,
            }
            row |= {name: score for name, score in result.scores.items() if not math.isnan(score)}
            row |= {"intervals": result.intervals, "signature": result.signature, "parameters": self.optimization.size}
            progress.history.append(row)
            if best_epoch(progress.history) is progress.history[-1]:
                self.processes.on_main(lambda: save_model(self.model, self.folder.model))
        self.processes.on_main(lambda: report_epoch(self.folder, progress.history, self.epochs, val, captions))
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
            Checkpoint(*pack(self.model), state, self.progress, self.fingerprint).save(self.folder.checkpoint)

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
