"""`captioner merge`: put a report's corrections into the captions."""

import argparse
import logging

from captioner.cli import arguments
from captioner.errors import CaptionerError

log = logging.getLogger(__name__)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="captioner merge", description="Put the corrections that a report saved into the captions."
    )
    add = parser.add_argument
    add("corrections", type=arguments.path, metavar="CORRECTIONS", help="a CSV file with the header image,caption")
    add(
        "captions",
        type=arguments.path,
        metavar="CAPTIONS",
        help="the file that `caption` wrote, or the folder of sidecars",
    )
    add(
        "--format", choices=["sidecar", "xmp"], help="for a folder: the kind of sidecar (default: the kind that it has)"
    )
    add("--images", type=arguments.path, metavar="DIR", help="the folder that the report showed, if it is not clear")
    args = parser.parse_intermixed_args(argv)
    is_folder = args.captions.is_dir()
    if args.format and not is_folder:
        parser.error("--format is for a folder of sidecars; a file keeps its form")
    for file in [args.corrections] if is_folder else [args.corrections, args.captions]:
        if not file.is_file():
            raise CaptionerError(f"{file}: no such file")
    arguments.check_distinct([args.captions], inputs=[args.corrections])

    from captioner.results.merging import merge_into_file, merge_into_sidecars, read_corrections

    corrections = read_corrections(args.corrections)
    if is_folder:
        root = merge_into_sidecars(corrections, args.captions, args.format, args.images)
    else:
        root = merge_into_file(corrections, args.captions, args.images)
    log.info("Merged %d corrections, of pictures in %s, into %s", len(corrections), root, args.captions)
    return 0
