"""Train a captioner: `python train.py data=coco data.root=DIR`. The same as `captioner train`."""

import sys

from captioner.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["train", *sys.argv[1:]]))
