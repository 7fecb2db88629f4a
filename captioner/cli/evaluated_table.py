"""The table of `captioner compare --split`: every run scored on the same pictures, with seeds taken together."""

import argparse
import logging
from collections import Counter
from collections.abc import Mapping, Sequence

from captioner.cli.evaluate import data_name, given_records, records_for, save_results
from captioner.cli.metric_arguments import ChosenMetrics
from captioner.cli.model_arguments import decoding_options, load_captioner
from captioner.cli.tables import SIGNIFICANT, Score, ScoreTable
from captioner.datasets.records import Record
from captioner.datasets.samples import Sample
from captioner.errors import CaptionerError, Setting
from captioner.inference.evaluation import fair_samples
from captioner.inference.stored_captions import StoredCaptions, digest_models
from captioner.metrics.result import Result
from captioner.metrics.seeds import OverSeeds
from captioner.training.comparison import group_seeds
from captioner.training.run_folder import RunFolder

log = logging.getLogger(__name__)

Question = tuple[str, tuple[str, ...], int]  # A picture's digest, its references, and which copy of that pair it is.


def evaluated_table(runs: Sequence[RunFolder], args: argparse.Namespace) -> ScoreTable:
    metrics = ChosenMetrics(args)
    digests = {run: digest_models([run.model, args.plugin]) for run in runs}
    groups = {label: _without_copies(group, digests) for label, group in group_seeds(runs).items()}
    kept = {run: digests[run] for group in groups.values() for run in group}
    records, captions = _caption_runs(kept, metrics, args)
    scorer = metrics.scorer(records)
    return _table(
        {label: [scorer.score(captions[run], meteor=args.meteor) for run in group] for label, group in groups.items()}
    )


def _without_copies(runs: Sequence[RunFolder], digests: Mapping[RunFolder, list[str]]) -> list[RunFolder]:
    """A copy of a run would pass for a seed that agrees with it perfectly."""
    first: dict[tuple[str, ...], RunFolder] = {}
    for run in runs:
        if not run.model.is_file():
            raise CaptionerError(f"{run.path} has no {run.model.name}; restore it, or leave this run out")
        if (original := first.setdefault(tuple(digests[run]), run)) is not run:
            log.warning("Leaving out %s, which has the same model as %s.", run.path, original.path)
    return list(first.values())


def _caption_runs(
    digests: Mapping[RunFolder, list[str]], metrics: ChosenMetrics, args: argparse.Namespace
) -> tuple[list[Record], dict[RunFolder, list[str]]]:
    """The pictures on which all of the runs can fairly be scored, and each run's captions of them."""
    options, given, outputs = decoding_options(args), given_records(args), [args.table, args.output]
    shared: dict[Question, Record] = {}
    answers: dict[RunFolder, dict[Question, str]] = {}
    for run in digests:
        try:
            captioner = load_captioner(argparse.Namespace(**vars(args), model=[run.path]))
            captioner.check(options)
            records = records_for(captioner, given, args, outputs)
            if not answers:
                records = metrics.label(records)
            samples = fair_samples(captioner, records, keep_seen=args.keep_seen).samples
        except CaptionerError as error:
            raise CaptionerError(f"evaluating {run.path}: ", error) from error
        own = _questions(samples)
        shared = {question: record for question, record in (shared or own).items() if question in own}
        if not shared:
            raise CaptionerError(
                f"{run.path} shares no picture and references with the runs before it; score all on one data set with ",
                Setting("references", "FILE"),
                ", and in one ",
                Setting("style"),
            )
        stored = StoredCaptions(digests[run], captioner, options, samples)
        if (texts := stored.read()) is None:
            log.info("Evaluating %s on %d pictures.", run.path, len(samples))
            texts = [caption.text for caption in captioner.caption_samples(samples, options)]
            stored.write(texts)
        save_results(list(own.values()), texts, [run.path], data_name(args), None, outputs)
        answers[run] = dict(zip(own, texts, strict=True))
    if (most := max(map(len, answers.values()))) > len(shared):
        log.warning(
            "These runs have up to %d pictures to be scored on. The table is for the %d that all of them share.",
            *(most, len(shared)),
        )
    return list(shared.values()), {run: [said[question] for question in shared] for run, said in answers.items()}


def _questions(samples: Sequence[Sample]) -> dict[Question, Record]:
    """Runs may know one picture under different paths and ids, so it goes by its content."""
    copies: Counter[tuple[str, tuple[str, ...]]] = Counter()
    questions = {}
    for sample in samples:
        content = sample.digest, tuple(sorted(sample.record.captions))
        copies[content] += 1
        questions[*content, copies[content]] = sample.record
    return questions


def _table(groups: Mapping[str, Sequence[Result]]) -> ScoreTable:
    baseline = next(iter(groups.values()))
    rows = []
    for label, results in groups.items():
        row: dict[str, str | Score] = {"Run": label, "Seeds": str(len(results))}
        for name in results[0].scores:
            own = OverSeeds.of(results, name)
            p_value = None if results is baseline else own.p_value(OverSeeds.of(baseline, name))
            low, high = own.interval or (None, None)
            row[name] = Score(own.mean, own.deviation, low, high, p_value)
        rows.append(row)

    seeds, images = [len(results) for results in groups.values()], baseline[0].images
    notes = [f"Scores on {images:,} pictures" + ": mean ± standard deviation over seeds" * (max(seeds) > 1) + "."]
    if len(groups) > 1:
        notes.append(
            f"†: differs from the first row at p < {SIGNIFICANT}, not corrected for the number of comparisons."
        )
        if seeds[0] == 1 and 1 in seeds[1:]:
            notes.append("Between two single runs, the test allows for the luck of the pictures but not of the seeds.")
        if images < 30:
            notes.append("With under 30 pictures, the test marks too many differences.")
    if "CHAIRs" in baseline[0].scores:
        notes.append("For CHAIRs and CHAIRi, lower is better.")
    signatures = [" ".join(dict.fromkeys(result.signature for result in results)) for results in groups.values()]
    return ScoreTable(rows, [*notes, *dict.fromkeys(signatures)], signatures)
