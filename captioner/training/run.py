"""From a config to a finished run: puts the parts together and starts the loop."""

import logging
from contextlib import ExitStack

import torch

from captioner.decoders import build_decoder
from captioner.encoders.encoder import Encoder
from captioner.encoders.extraction import Extractor
from captioner.encoders.features import FeatureShape
from captioner.model.file import Header, load_model, unpack
from captioner.model.model import Model
from captioner.runtime import Runtime
from captioner.training.checkpoint import Checkpoint
from captioner.training.config import Config
from captioner.training.loop import Trainer
from captioner.training.objectives import CrossEntropy, Objective, SelfCritical
from captioner.training.processes import Processes, join_processes
from captioner.training.run_folder import EpochMetrics, RunFolder
from captioner.training.starting_point import starting_model
from captioner.training.training_set import build_training_set, read_splits

log = logging.getLogger(__name__)


def check_decoder(config: Config) -> None:
    """Fail on a bad option now, not after the features are made."""
    scaled = config.model_copy(deep=True)
    scaled.scale_to(1)
    with torch.device("meta"):
        build_decoder(scaled.decoder, 1, FeatureShape(1, 1, 1, 1))


def train(config: Config, *, resuming: bool = False) -> list[EpochMetrics]:
    """Train, and return each epoch's metrics."""
    processes, runtime = join_processes(config.device, config.precision)
    if not processes.is_main:
        logging.getLogger("captioner").setLevel(logging.ERROR)
    config.output_dir = processes.on_main(lambda: config.output_dir)  # By default it is named by each one's clock.
    folder = RunFolder(config.output_dir)
    with ExitStack() as held:
        processes.on_main(lambda: held.enter_context(folder.claim(resuming=resuming)))
        if not resuming:
            processes.on_main(lambda: folder.write_settings(config))
        checkpoint = processes.on_main(
            lambda: Checkpoint.load(folder.checkpoint) if folder.checkpoint.exists() else None
        )
        trainer = build_trainer(config, checkpoint, runtime, processes)
        # Again, now scaled to the data and with a resumed run's overrides.
        processes.on_main(lambda: folder.write_settings(config))
        trainer.run()
        return trainer.progress.history


def build_trainer(config: Config, checkpoint: Checkpoint | None, runtime: Runtime, processes: Processes) -> Trainer:
    train_records, val_records = read_splits(config)
    parent: Model | None
    if checkpoint:
        parent = unpack(Header.model_validate_json(checkpoint.header), checkpoint.tensors, config.encoder.file)
    else:
        parent = load_model(config.init_from, config.encoder.file) if config.init_from else None
    encoder = (
        parent.encoder if parent else Encoder.create(config.encoder.name, config.encoder.file, config.encoder.size)
    )
    extractor = Extractor(encoder, runtime, config.encoder.finetune_stages)
    seen = set(parent.trained_on.tolist()) if parent else set()
    corpus = build_training_set(train_records, val_records, seen, extractor, processes)
    config.scale_to(sum(map(len, corpus.captions)))

    model = parent if parent and checkpoint else starting_model(config, corpus, extractor, parent)
    model.data = config.data
    model.move_decoder(runtime.device)
    finetune = config.encoder.finetune_stages > 0
    objective: Objective
    if config.objective.name == "self_critical":
        objective = SelfCritical(model, config.objective, corpus.captions, finetune=finetune)
    else:
        objective = CrossEntropy(model, config.objective, finetune=finetune)
    trainer = Trainer(config, corpus, objective, extractor, processes)
    if checkpoint:
        trainer.restore(checkpoint)
    log.info(
        "Training %s over %s on %s in %s: %s words, %.1f M weights, epochs: %d of %d steps each%s.",
        config.decoder["name"],
        encoder.spec.name,
        runtime.device,
        runtime.precision,
        f"{len(model.vocabulary.words):,}",
        trainer.optimization.size / 1e6,
        trainer.epochs,
        trainer.batches.steps_per_epoch,
        f", from step {trainer.progress.step}" if checkpoint else "",
    )
    return trainer
