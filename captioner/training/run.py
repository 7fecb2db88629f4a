"""From a config to a finished run: puts the parts together and starts the loop."""

import logging
from contextlib import ExitStack

import torch

from captioner.datasets.split_choice import SplitChoice
from captioner.decoders.registry import build_decoder
from captioner.encoders.extraction import Extractor
from captioner.encoders.features import FeatureShape
from captioner.encoders.text_tower import TOWERS
from captioner.model.file import StoredModel, load_model, unpack
from captioner.model.model import Model
from captioner.pictures.identity import SeenPictures
from captioner.runtime import Runtime
from captioner.training.checkpoint import Checkpoint
from captioner.training.config import Config
from captioner.training.loop import Trainer
from captioner.training.objectives import CrossEntropy, Objective, SelfCritical
from captioner.training.processes import Processes, join_processes
from captioner.training.rewards import Rewards
from captioner.training.run_folder import EpochMetrics, RunFolder
from captioner.training.starting_point import is_familiar, new_encoder, starting_model, starting_vocabulary
from captioner.training.training_set import build_training_set, read_splits

log = logging.getLogger(__name__)


def check_decoder(config: Config) -> None:
    """Fail on a bad option now, not after the features are made."""
    scaled = config.model_copy(deep=True)
    scaled.scale_to(1)
    with torch.device("meta"):
        build_decoder(scaled.decoder, 1, FeatureShape(1, 1, 1, 1), config.plugin)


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
        # Each process reads it for itself: passed from one to the others, it would be held once for each of them.
        checkpoint = Checkpoint.load(folder.checkpoint) if resuming and folder.checkpoint.exists() else None
        trainer = build_trainer(config, checkpoint, runtime, processes)
        # Again, now scaled to the data and with a resumed run's overrides.
        processes.on_main(lambda: folder.write_settings(config))
        trainer.run()
        return trainer.progress.history


def build_trainer(config: Config, checkpoint: Checkpoint | None, runtime: Runtime, processes: Processes) -> Trainer:
    stored = StoredModel.parse(checkpoint.header, checkpoint.tensors) if checkpoint else None
    split = (
        SplitChoice.of_run(config.output_dir, format_1=stored.header.format_version == 1) if stored else SplitChoice()
    )
    train_records, val_records = read_splits(config, split, processes)
    parent: Model | None = None
    if stored:
        parent = unpack(stored, config.encoder.file, config.plugin)
    elif config.init_from:
        parent = load_model(config.init_from, config.encoder.file, config.plugin)
    encoder = parent.encoder if parent else new_encoder(config, train_records, runtime)
    config.encoder.file = encoder.spec.file
    if config.grounding is None:  # Weights in a file are for working offline, where the tower cannot be fetched.
        config.grounding = encoder.spec.name in TOWERS and not encoder.spec.file
    extractor = Extractor(encoder, runtime, config.encoder.finetune_stages)
    seen = parent.trained_on if parent else SeenPictures()
    data = build_training_set(train_records, val_records, seen, extractor, processes)
    vocabulary = parent.vocabulary if parent and checkpoint else starting_vocabulary(config, data, parent)
    data = data.without_long_captions(vocabulary)
    captions = sum(min(len(example.captions), config.trainer.captions_per_image) for example in data.examples)
    config.scale_to(
        captions, familiar=bool(parent and not checkpoint and is_familiar(parent, data, vocabulary, extractor))
    )

    model = parent if parent and checkpoint else starting_model(config, data, vocabulary, extractor, parent)
    model.data = config.data
    model.move_decoder(runtime.device)
    finetune = config.encoder.finetune_stages > 0
    objective: Objective
    if config.objective.name == "self_critical":
        objective = SelfCritical(model, config.objective, Rewards(config.objective, data.examples), finetune=finetune)
    else:
        objective = CrossEntropy(model, config.objective, finetune=finetune)
    trainer = Trainer(config, data, objective, extractor, processes)
    if checkpoint:
        trainer.restore(checkpoint)
    log.info(
        "Training %s over %s on %s in %s: %s tokens, %.1f M weights, %d epochs, updates in each: %d%s.",
        config.decoder["name"] + " with grounded words" * config.grounding,
        encoder.spec.name,
        runtime.device,
        runtime.precision,
        f"{len(model.vocabulary.pieces):,}",
        trainer.optimization.size / 1e6,
        trainer.epochs,
        trainer.batches.steps_per_epoch,
        f", from step {trainer.progress.step}" if checkpoint else "",
    )
    return trainer
