"""How often we and a small vision-language model name a picture's subject, and at what cost in processor time."""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from PIL import Image

import captioner as api
from captioner.datasets.loading import read_references
from captioner.metrics.objects import names_subject
from captioner.runtime import Runtime

PEER = "HuggingFaceTB/SmolVLM-256M-Instruct"
PROMPT = "Write a short caption for this photo."
Describe = Callable[[Sequence[Path]], list[str]]


def load_peer() -> Describe:
    """At its fastest: without image splitting, greedily, for up to 24 tokens, and in bfloat16 where the CPU has it."""
    from transformers import AutoModelForImageTextToText, AutoProcessor

    dtype = Runtime.choose("cpu").dtype
    processor = AutoProcessor.from_pretrained(PEER, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(PEER, dtype=dtype).eval()
    message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]}
    prompt = processor.apply_chat_template([message], add_generation_prompt=True)

    @torch.inference_mode()
    def describe(path: Path) -> str:
        inputs = processor(text=prompt, images=[Image.open(path).convert("RGB")], return_tensors="pt").to(dtype)
        tokens = model.generate(**inputs, max_new_tokens=24, do_sample=False)
        return processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip()

    return lambda paths: list(map(describe, paths))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.truth", description=__doc__)
    parser.add_argument("references", type=Path, help="a captions file with a column of names, beside its pictures")
    parser.add_argument("--pictures", type=int, default=100, help="how many of its first pictures to caption")
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--captions", type=Path, metavar="FILE", help="save both models' captions as JSON")
    args = parser.parse_args()
    records = read_references(args.references, args.references.parent)[: args.pictures]
    paths, captions = [record.path for record in records], {}
    print("| Model | Subjects named | CPU seconds a picture |\n|---|---|---|")
    systems: dict[str, Describe] = {"captioner": api.load(args.model, device="cpu").caption, PEER: load_peer()}
    for name, describe in systems.items():
        describe(paths[:1])
        start = time.process_time()
        texts = describe(paths)
        seconds = (time.process_time() - start) / len(paths)
        named = sum(names_subject(text, record.names) for text, record in zip(texts, records, strict=True))
        print(f"| {name} | {named} of {len(paths)} | {seconds:.3f} |", flush=True)
        captions[name] = dict(zip(map(str, paths), texts, strict=True))
    if args.captions:
        args.captions.write_text(json.dumps(captions, indent=0), encoding="utf-8")


if __name__ == "__main__":
    main()
