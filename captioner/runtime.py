"""Where the models run, and in what precision."""

import logging
from dataclasses import dataclass

import torch

from captioner.errors import CaptionerError, Setting

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype = torch.float32
    uses_onnx: bool = False  # Whether a frozen encoder may run on ONNX Runtime instead.

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Runtime":
        """`auto` takes CUDA, then Apple's MPS, then the CPU, and bfloat16 only where the hardware has it."""
        counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
        if device == "auto":
            device = next(kind for kind, count in counts.items() if count and not _fault(kind))
            if device == "cpu" and counts["cuda"]:
                log.warning("Using the CPU, because CUDA cannot start: %s", _fault("cuda"))
        available = [kind + suffix for kind, n in counts.items() if n for suffix in ["", *map(":{}".format, range(n))]]
        if device not in available:
            present = ", ".join(kind for kind, count in counts.items() if count)
            raise CaptionerError(f"device {device!r} is not available here: choose auto, {present}")
        if fault := _fault(device):
            raise CaptionerError(f"{device} cannot start: {fault}. Use ", Setting("device", "cpu"))
        if precision not in ("auto", "fp32", "bf16"):
            raise CaptionerError(f"precision must be auto, fp32 or bf16, not {precision!r}")

        chosen = torch.device(device)
        native = _has_bfloat16(chosen)
        if precision == "bf16" and not native:
            log.warning("This %s has no bfloat16 instructions, so bf16 will be slower than fp32.", chosen.type)
        half = precision == "bf16" or (precision == "auto" and native)
        return cls(chosen, torch.bfloat16 if half else torch.float32, chosen.type == "cpu" and precision == "auto")

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")


def _fault(device: str) -> str | None:
    """Why a device cannot compute. A GPU is counted even if its driver, or the card, is too old for this torch."""
    try:
        (torch.ones(1, device=device) + 1).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return None


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # oneDNN also claims bfloat16 on any AVX-512 chip, where it only emulates it.
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
