"""`captioner gradients`: vanishing gradients, measured on trained models."""

import argparse
import logging

from captioner.cli import arguments
from captioner.cli.model_arguments import add_model_files
from captioner.errors import CaptionerError
from captioner.paths import locate_model

log = logging.getLogger(__name__)
MAX_CAPTIONS = 128
MIN_CAPTIONS = 20


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="captioner gradients",
        description="Plot how the gradient of a late word's loss decays back through time, a curve for each model. "
        "All are measured on the same validation captions, from the first model's data.",
    )
    add = parser.add_argument
    add("--model", required=True, nargs="+", action="extend", type=locate_model, metavar="M", help="files or runs")
    add(
        "--word", type=arguments.positive_int, metavar="N", help="the word whose loss is followed (default: a late one)"
    )
    add("--untrained", action="store_true", help="measure each architecture with fresh weights, as training finds it")
    add("--data-root", type=arguments.path, metavar="DIR", help="the first model's data, if it has moved")
    add_model_files(add)
    arguments.add_plot_arguments(parser, "gradients")
    args = parser.parse_args(argv)
    output = arguments.plot_path(args, "gradients", [*arguments.model_inputs(args), args.data_root])

    import torch

    from captioner.datasets.samples import find_samples, keep_decodable
    from captioner.decoders.registry import build_decoder
    from captioner.inference.evaluation import own_split
    from captioner.inference.on_torch import TorchCaptioner
    from captioner.reports.plots import plot_gradients
    from captioner.training.gradient_flow import decay_curve, gradient_norms

    captioners = {
        path: TorchCaptioner.load([path], "cpu", "fp32", args.encoder_file, args.plugin) for path in args.model
    }
    records = own_split(captioners[args.model[0]], "val", args.data_root)
    longest = {record: max(record.captions, key=len) for record in records}
    vocabularies = [captioner.models[0].vocabulary for captioner in captioners.values()]
    tokens = {record: min(len(each.encode(text)) for each in vocabularies) for record, text in longest.items()}
    lengths = sorted(tokens.values(), reverse=True)
    word = args.word or lengths[min(MIN_CAPTIONS, len(lengths) // 2)]
    chosen = [record for record, length in tokens.items() if length >= word > 0][:MAX_CAPTIONS]
    if not chosen:
        raise CaptionerError(f"--word {word}: the longest validation caption has {lengths[0]} words")

    curves = {}
    print("Steps back", *range(word), sep="\t")
    for path, captioner in captioners.items():
        model, extractor = captioner.models[0], captioner.extractors[0]
        samples = keep_decodable(find_samples(chosen), extractor.prepare)
        captions = [
            model.vocabulary.known(model.vocabulary.encode(longest[sample.record])[:word]) for sample in samples
        ]
        if args.untrained:
            torch.manual_seed(0)
            model.decoder = build_decoder(
                model.architecture, len(model.vocabulary), model.encoder.spec.shape, args.plugin
            ).eval()
        cell = model.architecture.get("cell")
        kind = model.architecture["name"] + (f" cell={cell}" if cell else "") + ", untrained" * args.untrained
        curve = decay_curve(gradient_norms(model, extractor.features(samples), captions))
        curves[label := f"{path}: {kind}"] = curve
        print(label, *(f"{norm:.2g}" for norm in curve), sep="\t")
    plot_gradients(curves, output)
    log.info("Wrote %s: the loss of word %d, median of %d captions.", output, word, len(chosen))
    return 0
