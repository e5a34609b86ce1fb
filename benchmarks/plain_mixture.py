"""`python -m benchmarks.plain_mixture STEPS`: three couplings on 40 Gaussians, as a script on torchcfm and POT.

It trains torchcfm's MLP under our preset's learning rates, tunes w on the first seed, and prints each coupling's mean
W2 as JSON, at w = 1 and at the tuned w. It scores nothing else, and stores nothing.
"""

import json
import math
import sys
from statistics import fmean

import ot
import torch
from torch import Tensor, nn
from torchcfm import ConditionalFlowMatcher, OTPlanSampler
from torchcfm.models import MLP

from flowsteer.domains.gmm40.mixture import CLASSES, MEANS, SPATIAL, STD, draw

COUPLINGS, SEEDS, WEIGHTS = ("independent", "global_ot", "class_ot"), range(3), (1, 1.1, 1.25, 1.5, 2, 3, 4, 7)
BATCH, WIDTH, LR, WARMUP, DROPOUT, COUNT, SAMPLING_STEPS = 256, 64, 1e-2, 50, 0.15, 1200, 32
MODES = torch.arange(2000) % len(MEANS)
POINTS = MEANS[MODES] + STD * torch.randn(len(MODES), 2, generator=torch.Generator().manual_seed(0))
PLAN = OTPlanSampler("exact")


def pairs(coupling: str) -> tuple[Tensor, Tensor, Tensor]:
    rows = torch.randint(len(POINTS), (BATCH,))
    noise, data, labels = torch.randn(BATCH, 2), POINTS[rows], SPATIAL[MODES[rows]]
    if coupling == "global_ot":
        noise, data, _, labels = PLAN.sample_plan_with_labels(noise, data, y1=labels)
    for own in [labels == label for label in labels.unique()] if coupling == "class_ot" else ():
        noise[own], data[own] = PLAN.sample_plan(noise[own], data[own])
    return noise, data, labels


def velocity(model: nn.Module, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
    return model(torch.cat([x, nn.functional.one_hot(labels, CLASSES + 1), t.expand(len(x))[:, None]], 1))


def trained(coupling: str, seed: int, steps: int) -> nn.Module:
    torch.manual_seed(seed)
    model, matcher = MLP(dim=3 + CLASSES, out_dim=2, w=WIDTH, time_varying=True), ConditionalFlowMatcher(sigma=0.0)
    optimiser = torch.optim.Adam(model.parameters())
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = LR * min(1, (step + 1) / WARMUP) * (1 + math.cos(math.pi * step / steps)) / 2
        noise, data, labels = pairs(coupling)
        t, x, wanted = matcher.sample_location_and_conditional_flow(noise, data)
        labels = torch.where(torch.rand(BATCH) < DROPOUT, CLASSES, labels)
        optimiser.zero_grad()
        (velocity(model, x, t, labels) - wanted).square().mean().backward()
        optimiser.step()
    return model


@torch.no_grad()
def w2(model: nn.Module, w: float, seed: int) -> float:
    chance, labels = torch.Generator().manual_seed(seed), torch.arange(COUNT) % CLASSES
    x, real = torch.randn(COUNT, 2, generator=chance), draw(labels, "spatial", chance, balanced=True)
    for t in torch.arange(SAMPLING_STEPS) / SAMPLING_STEPS:
        guided = velocity(model, x, t, labels)
        if w != 1:
            guided = guided + (w - 1) * (guided - velocity(model, x, t, torch.full_like(labels, CLASSES)))
        x = x + guided / SAMPLING_STEPS
    costs = (ot.dist(*(side[label::CLASSES].double().numpy() for side in (x, real))) for label in range(CLASSES))
    return fmean(math.sqrt(ot.emd2([], [], each)) for each in costs)


def main(steps: int) -> None:
    results = {}
    for coupling in COUPLINGS:
        models = [trained(coupling, seed, steps) for seed in SEEDS]
        tuned = min(WEIGHTS, key=lambda w, model=models[0]: w2(model, w, seed=len(SEEDS)))
        for guidance, w in (("none", 1), ("cfg", tuned)):
            results[f"{coupling} {guidance} none"] = fmean(w2(models[seed], w, seed) for seed in SEEDS)
    print(json.dumps(results))


if __name__ == "__main__":
    main(int(sys.argv[1]))
