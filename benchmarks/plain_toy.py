"""The main grid of `toy` for three seeds, as a plain script on torchcfm, torchdiffeq and POT.

It prints each row's mean W2 as JSON. It scores nothing else, and stores nothing, so it does less than the workflow.
"""

import json
import math
from itertools import product
from statistics import fmean

import ot
import torch
from torch import Tensor, nn
from torchcfm import OTPlanSampler
from torchdiffeq import odeint

from benchmarks import peers
from flowsteer.domains.toy import energies, tasks

TRAINING_STEPS, HELPER_STEPS, BATCH, WIDTH, LR, COUNT, STEPS, POINTS = 1500, 600, 512, 128, 1e-3, 2048, 20, 1024
SEEDS = range(3)
TASK, ENERGY, DECOY, CHANCE = tasks.eight_gaussians(), energies.axis_modes(), energies.all_modes(), torch.Generator()


def draw(count: int) -> tuple[Tensor, Tensor]:
    return TASK.source.sample(count, CHANCE), TASK.target.sample(count, CHANCE)


def network(outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(3, 48), nn.SELU(), nn.Linear(48, 48), nn.SELU(), nn.Linear(48, 48), nn.SELU(), nn.Linear(48, outputs)
    )


def train_guides(flow: nn.Module, paired: bool) -> tuple[nn.Module, nn.Module]:
    """All three networks share each batch, and so one OT solve."""
    partition, correction, contrast = network(1), network(2), network(1)
    optimiser = torch.optim.Adam([*partition.parameters(), *correction.parameters(), *contrast.parameters()], LR)
    for _ in range(HELPER_STEPS):
        noise, data = OTPlanSampler("exact").sample_plan(*draw(BATCH)) if paired else draw(BATCH)
        t, reward = torch.rand(BATCH, 1), torch.exp(-ENERGY(data))[:, None]
        state = torch.cat([torch.lerp(noise, data, t), t], 1)
        z = partition(state).exp()
        loss = ((z - reward) ** 2).mean() + (
            reward / z.detach() * (correction(state) + flow(state).detach() - (data - noise)) ** 2
        ).mean()
        optimiser.zero_grad()
        (loss - (reward / reward.sum() * contrast(state).log_softmax(0)).sum()).backward()
        optimiser.step()
    return correction, contrast


def guidances(paired: bool) -> dict:
    model = peers.torchcfm_flow(draw, ot=paired, steps=TRAINING_STEPS, batch=BATCH, width=WIDTH, lr=LR)
    u, (correction, contrast) = peers.as_field(model), map(peers.as_field, train_guides(model, paired))
    starts, points = OTPlanSampler("exact").sample_plan(*draw(POINTS)) if paired else draw(POINTS)

    def monte_carlo(reward: Tensor):
        def guided(x: Tensor, t: Tensor) -> Tensor:
            if not paired:
                return u(x, t) + peers.broadcast_mc(x, t, points, reward, peers.box_log_density, 0.05)
            weights = peers.gaussian_log_density((x[:, None] - torch.lerp(starts, points, t)) / 0.1).softmax(1)
            factor = reward / (weights * reward).sum(1, keepdim=True) - 1
            return u(x, t) + ((weights * factor)[..., None] * (points - starts)).sum(1)

        return guided

    def cov_a(x: Tensor, t: Tensor) -> Tensor:
        return (velocity := u(x, t)) - (1 - t) * peers.slope(ENERGY, x + (1 - t) * velocity)

    def sim_mc(x: Tensor, t: Tensor) -> Tensor:
        velocity, offsets = u(x, t), 0.5 * torch.randn(len(x), 32, 2)
        values = ENERGY(((x + (1 - t) * velocity)[:, None] + offsets).flatten(0, 1)).view(len(x), 32)
        return velocity + (1 - t) / (1.01 - t) * (((-values).softmax(1) - 1 / 32)[..., None] * offsets).sum(1)

    return {
        "none": u,
        "gradient": lambda x, t: u(x, t) - (1 - t) * peers.slope(ENERGY, x),
        "cov_a": cov_a,
        "cov_g": lambda x, t: u(x, t) - (1 - t) * peers.slope(lambda x: ENERGY(x + (1 - t) * u(x, t)), x),
        "mc": monte_carlo(torch.exp(-ENERGY(points))),
        "sim_mc": sim_mc,
        "learned": lambda x, t: u(x, t) + correction(x, t),
        "ceg": lambda x, t: u(x, t) + (1 - t) / t.clamp_min(0.1) * peers.slope(lambda x: contrast(x, t), x),
        "contrastive": monte_carlo(torch.exp(-DECOY(points))),
        "resample": u,
    }


def exact_samples() -> Tensor:
    pool = draw(8 * COUNT)[1]
    return pool[torch.rand(len(pool)) < torch.exp(-ENERGY(pool))][:COUNT]


def w2(samples: Tensor, real: Tensor) -> float:
    return math.sqrt(ot.emd2([], [], ot.dist(samples.double().numpy(), real.double().numpy()), numItermax=10**9))


def one_seed(seed: int) -> dict[str, float]:
    torch.manual_seed(seed)
    real, times, results = exact_samples(), torch.linspace(0, 1, STEPS + 1), {}
    for coupling in ("independent", "global_ot"):
        for (name, guided), variant in product(
            guidances(coupling == "global_ot").items(), ("none", "es", "as", "cs", "cs_strict")
        ):
            field, candidates = (
                peers.textbook_projection(guided, ENERGY, variant, 0.4, 5.2),
                4 if name == "resample" else 1,
            )
            with torch.no_grad():
                samples = odeint(
                    lambda t, x, field=field: field(x, t), draw(COUNT * candidates)[0], times, method="euler"
                )[-1]
            if candidates > 1:
                picks = torch.multinomial(torch.exp(-ENERGY(samples)).view(COUNT, candidates), 1)[:, 0]
                samples = samples.view(COUNT, candidates, 2)[torch.arange(COUNT), picks]
            results[f"{coupling} {name} {variant}"] = w2(samples, real)
    return results


def main() -> None:
    floor = fmean(w2(exact_samples(), exact_samples()) for _ in range(20))
    seeds = [one_seed(seed) for seed in SEEDS]
    print(json.dumps({"none reference none": floor} | {name: fmean(each[name] for each in seeds) for name in seeds[0]}))


if __name__ == "__main__":
    main()
