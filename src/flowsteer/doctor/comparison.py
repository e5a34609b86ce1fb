"""Holds a trial's results on a device to those of the CPU in true float32."""

import math
from dataclasses import dataclass

import torch

from flowsteer.doctor.trials import Parts, Trial
from flowsteer.errors import explain
from flowsteer.precision import tf32
from flowsteer.settings import Precision

CPU = torch.device("cpu")
# The largest error that passes, relative to the size of the result. docs/gpu.md gives the errors that sound code has.
LIMITS: dict[Precision, float] = {"strict": 1e-4, "float32": 2e-2, "bf16": 5e-2}


@dataclass(frozen=True)
class Outcome:
    """`raised` is the error that ended the trial, if one did."""

    trial: Trial
    errors: dict[Precision, float]
    raised: str = ""

    @property
    def wrong_in(self) -> list[Precision]:
        return [precision for precision, error in self.errors.items() if not error <= LIMITS[precision]]

    @property
    def passed(self) -> bool:
        return not self.raised and not self.wrong_in


def precisions_on(device: torch.device) -> list[Precision]:
    """A CPU has no TF32, so there `float32` is `strict` again."""
    return [each for each in LIMITS if each != "float32" or device.type == "cuda"]


def compare(trial: Trial, device: torch.device) -> Outcome:
    errors: dict[Precision, float] = {}
    try:
        expected = trial.run(CPU, "strict")
        for precision in precisions_on(device):
            with tf32(device, enabled=False):
                found = trial.run(device, precision)
            pairs = zip(found, expected, strict=True)
            errors[precision] = max(_error(ours, theirs, precision) for ours, theirs in pairs)
    except Exception as error:
        return Outcome(trial, errors, explain(error))
    return Outcome(trial, errors)


@torch.no_grad()
def _error(found: Parts, expected: Parts, precision: Precision) -> float:
    """That of the worst part. In lower precision it is the median's, since rounding may tip a sample's choice."""
    sizes = torch.stack([part.norm() for part in expected])
    gaps = torch.stack([(ours.cpu() - theirs).norm() for ours, theirs in zip(found, expected, strict=True)])
    # Some gradients are 0 but for rounding, as that of a shift before a normalisation.
    errors = gaps / sizes.clamp_min(sizes.median())
    if not errors.isfinite().all():
        return math.inf
    return float(errors.max() if precision == "strict" else errors.median())
