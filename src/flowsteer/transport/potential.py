"""The dual potential of semi-discrete OT from a standard Gaussian to N equally weighted points.

Noise x goes to argmax_j psi_j + <x, y_j>. The gradient in psi_j is 1 / N less the share of noise that j wins.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from flowsteer import runtime
from flowsteer.fields import flat, full_precision, widened
from flowsteer.randomness import generator
from flowsteer.storage.checkpoints import restore_checkpoint, save_checkpoint

GROUP = 128
CPU_TILE = (256, 1024)
GPU_TILE = (4096, 65536)


class Potential:
    """`points` are the data in `basis`, whose orthonormal columns keep Gaussian noise Gaussian."""

    def __init__(self, points: Tensor, psi: Tensor, basis: Tensor | None = None) -> None:
        self.basis, self.count = basis, len(points)
        # psi rides in the matrix product as one more coordinate. The padding can never win.
        self.table = widened(points).new_zeros(math.ceil(len(points) / GROUP) * GROUP, points.shape[1] + 1)
        self.table[:, -1] = -1e30
        self.table[: self.count] = torch.cat([points, psi[:, None]], 1)
        self.psi = self.table[: self.count, -1]

    def choose(self, noise: Tensor) -> Tensor:
        x = flat(noise).to(self.table)
        size = self.table.shape[1] - 1 if self.basis is None else len(self.basis)
        if x.shape[1] != size:
            raise ValueError(f"noise needs the data's shape, with {size} values a point, not {tuple(noise.shape)}.")
        with full_precision(x):
            chosen = self.winners(x if self.basis is None else x @ self.basis)
        return chosen.to(noise.device)

    def winners(self, x: Tensor) -> Tensor:
        """A tile of scores at a time. Only each group's maximum is kept, which vectorises where an argmax does not."""
        rows, columns = CPU_TILE if x.is_cpu else GPU_TILE
        groups, found = self.table.unflatten(0, (-1, GROUP)), []
        for part in torch.nn.functional.pad(x, (0, 1), value=1.0).split(rows):
            peaks = [(tile @ part.T).unflatten(0, (-1, GROUP)).amax(1) for tile in self.table.split(columns)]
            best = torch.cat(peaks).argmax(0)
            found.append(best * GROUP + torch.bmm(groups[best], part[:, :, None])[:, :, 0].argmax(1))
        return torch.cat(found)


def chi_squared(wins: Tensor) -> float:
    """An unbiased estimate of the chi-squared divergence from equal shares, given how often each point won."""
    draws = float(wins.sum())
    return float((wins.double() * (wins - 1)).sum()) * len(wins) / (draws * (draws - 1)) - 1


@dataclass(frozen=True)
class Fit:
    psi: Tensor
    chi_squared: float
    steps: int


class Schedule(NamedTuple):
    draws: int  # of noise, in a step
    round_steps: int
    check_draws: int


def schedule(count: int, tolerance: float) -> Schedule:
    """A round gives each of `count` points 25 draws or more. With few, noise hides its gain and the step dies away."""
    draws = max(1024, min(count, 65_536))
    check_draws = max(20_000, round(20 * math.sqrt(count) / tolerance))
    return Schedule(draws, max(25 * draws, 25 * count, 3 * check_draws) // draws, check_draws)


def fit_potential(
    points: Tensor, *, tolerance: float = 0.05, most_steps: int = 50_000, seed: int = 0, checkpoint: Path | None = None
) -> Fit:
    """Stochastic ascent with momentum, in rounds. A round that brings no gain halves the step.

    The error is measured on fresh noise, and has to be below `tolerance` by two standard errors.
    """
    count, size = points.shape
    potential = Potential(points, _gaussian_guess(points))
    draws, round_steps, check_draws = schedule(count, tolerance)
    standard_error = math.sqrt(2 * count) / check_draws
    momentum, mean = torch.zeros_like(potential.psi), torch.zeros_like(potential.psi)
    state = {"psi": potential.psi, "momentum": momentum, "mean": mean}
    # Where a step has fewer draws than points, one win moves a point only as far as it would with one draw each.
    rate = _first_rate(points) * min(1, draws / count)
    facts = {"step": 0, "rate": rate, "best": math.inf} | restore_checkpoint(checkpoint, state)
    timer = runtime.CheckpointTimer()

    def wins(of: Potential, total: int, *keys: object) -> Tensor:
        noise = torch.randn(total, size, generator=generator("potential", seed, *keys)).to(points)
        return torch.bincount(of.winners(noise), minlength=count)

    for step in range(int(facts["step"]), math.ceil(most_steps / round_steps) * round_steps):
        done = step % round_steps + 1
        # The clamp tames the few points that win far too much at first.
        excess = wins(potential, draws, step) * (count / draws) - 1
        momentum.lerp_(excess.clamp_max(20 * count / draws), 0.1)
        potential.psi.sub_(momentum, alpha=facts["rate"])
        mean.lerp_(potential.psi, 2 / (done + 1))
        facts["step"] = step + 1
        if done == round_steps:
            error = chi_squared(wins(Potential(points, mean), check_draws, "check", step + 1 - round_steps))
            if error + 2 * standard_error <= tolerance:
                return Fit(mean, error, step + 1)
            facts["rate"] *= 1 if error < 0.9 * facts["best"] else 0.5
            facts["best"] = min(error, facts["best"])
        if timer.due() and checkpoint is not None:
            if facts["best"] < math.inf:
                runtime.say(f"chi-squared {facts['best']:.3f} after {facts['step']:,} steps")
            save_checkpoint(checkpoint, state, facts)
    raise ValueError(
        f"The potential reached a chi-squared of {facts['best']:.3f}, not {tolerance}, in {most_steps:,} steps. "
        "Raise most_steps or components, and check the data for duplicates."
    )


def _gaussian_guess(points: Tensor) -> Tensor:
    """The exact potential if the points were Gaussian: -(y - m)^T Sigma^(-1/2) (y - m) / 2."""
    centred = points - points.mean(0)
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(points))
    return -((centred @ axes).square() / variances.clamp_min(1e-6 * variances.max()).sqrt()).sum(1) / 2


def _first_rate(points: Tensor) -> float:
    """A point's share changes over about the distance to its neighbour, measured on a few hundred points."""
    nearest = torch.cdist(points[:: max(1, len(points) // 256)], points[:100_000]).topk(2, largest=False).values[:, 1]
    return float(nearest.mean()) / 4
