"""`captioner download`: fetch COCO, and say how to train on it."""

import argparse

from captioner.cli.arguments import path, shell_quote


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="captioner download",
        description="Download COCO 2017's pictures and captions (20.4 GB). A rerun continues where it stopped.",
    )
    parser.add_argument("dataset", choices=["coco"])
    parser.add_argument("--root", type=path, default="data/coco", metavar="DIR", help="target (default: %(default)s)")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--karpathy", action="store_true", help="also Karpathy's splits, which papers report on")
    choice.add_argument("--small", action="store_true", help="only the 5,000 pictures of val2017 (1.1 GB)")
    args = parser.parse_args(argv)

    from captioner.datasets.download import ARCHIVES, download

    wanted = {"annotations": True, "karpathy": args.karpathy, "val2017": True, "train2017": not args.small}
    download([ARCHIVES[name] for name in wanted if wanted[name]], args.root)
    quoted = shell_quote(f"data.root={args.root}")
    print(f"COCO is in {args.root}. To train on it:")
    print(f"  captioner train data={'coco_karpathy' if args.karpathy else 'coco'} {quoted}")
    return 0
