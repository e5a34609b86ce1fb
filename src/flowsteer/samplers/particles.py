"""Weighted particles in groups. Samples n to n + population - 1 form a group, for each multiple n of the population."""

import torch
from torch import Tensor

from flowsteer.energy import Energy
from flowsteer.fields import Field, velocity_of
from flowsteer.samplers.loop import Loop
from flowsteer.sampling import Diverged

RESAMPLE_BELOW = 0.5
FORBIDDEN = 30.0


class Particles:
    """Keeps the weights and the ancestry. Their states have the shape (samples, count, ...).

    A group that the batch holds only in part is still run whole, so that no sample depends on its batch.
    """

    def __init__(self, loop: Loop, count: int, population: int) -> None:
        if count < 1 or population < 1:
            raise ValueError(f"particles and population must be at least 1, not {count} and {population}.")
        if population > 1 and not loop.alike:
            raise ValueError("A population needs samples that share one field and one energy: Loop(..., alike=True).")
        groups, place = loop.rows, torch.arange(len(loop.rows))
        if population > 1:
            groups, place = (loop.rows // population).unique(return_inverse=True)
        self.loop, self.count, self.population = loop, count, population
        self._groups = loop.of(groups)
        self._members = loop.of((groups[:, None] * population + torch.arange(population)).flatten())
        self._wanted = place.to(loop.device), (loop.rows % population).to(loop.device)
        self._own = torch.arange(count * population, device=loop.device).expand(len(groups), -1)
        self._ancestors = self._own
        self._log_weights = self._potential = torch.zeros(self._own.shape, device=loop.device)
        self._allowed = torch.ones_like(self._own, dtype=torch.bool)
        self._size = self._least_size = torch.full((len(groups),), float(count * population), device=loop.device)

    def normal(self, name: object) -> Tensor:
        return self._members.normal(name, shape=(self.count, *self.loop.shape))

    def velocities(self, field: Field, x: Tensor, t: Tensor) -> Tensor:
        """One call a particle, since the field may hold a condition for each sample."""
        return torch.stack([velocity_of(field, each.contiguous(), t) for each in x.unbind(1)], 1)

    def energies(self, energy: Energy, x: Tensor) -> Tensor:
        return torch.stack([energy(each.contiguous()) for each in x.unbind(1)], 1)

    def weigh(self, potential: Tensor) -> None:
        """Each log weight gains the change in its particle's potential. One that is not finite counts as very low."""
        potential = potential.reshape(self._own.shape).double()
        self._allowed = potential.isfinite()
        # A finite stand-in cancels at the next step, so a particle may leave a forbidden region again.
        lowest = torch.where(self._allowed, potential, torch.inf).amin(1, keepdim=True).nan_to_num(posinf=0.0)
        potential = torch.where(self._allowed, potential, lowest - FORBIDDEN)
        self._log_weights, self._potential = self._log_weights + potential - self._potential, potential
        self._size = 1 / self._log_weights.softmax(1).square().sum(1)
        self._least_size = torch.minimum(self._least_size, self._size)

    def resample(self, step: int) -> Tensor:
        """Each particle's parent. It is itself where the group's effective size is still large enough."""
        total = self._own.shape[1]
        due = (self._size < RESAMPLE_BELOW * total)[:, None]
        # Asking a GPU whether any group is due would cost more than it saves.
        if due.is_cpu and not due.any():
            return self._own
        parents = torch.where(due, self._systematic(self._log_weights, total, step), self._own)
        self._log_weights = torch.where(due, 0.0, self._log_weights)
        self._potential, self._ancestors = self._potential.gather(1, parents), self._ancestors.gather(1, parents)
        self._allowed = self._allowed.gather(1, parents)
        return parents

    def inherit(self, states: Tensor, parents: Tensor) -> Tensor:
        return states if parents is self._own else self._take(states, parents).view_as(states)

    def outputs(self, x: Tensor) -> Tensor:
        """The batch's samples, picked by weight. Reports the least effective size, and the share of ancestors left."""
        if not self._allowed.any(1).all():
            raise Diverged("the energy is not finite at any particle of some sample")
        picked = self._systematic(self._log_weights.masked_fill(~self._allowed, -torch.inf), self.population, "pick")
        # Siblings lie side by side, which would bias a part of a population.
        picked = picked.gather(1, self._members.uniform("order").view_as(picked).argsort(dim=1, stable=True))
        left = torch.zeros_like(self._log_weights).scatter_(1, self._ancestors, 1.0).mean(1)
        self.loop.report("effective_size", self._least_size[self._wanted[0]])
        self.loop.report("distinct_ancestors", left[self._wanted[0]])
        return self._take(x, picked)[self._wanted]

    def _systematic(self, log_weights: Tensor, count: int, name: object) -> Tensor:
        marks = (self._groups.uniform(name)[:, None].double() + torch.arange(count, device=self.loop.device)) / count
        bounds = log_weights.softmax(1).cumsum(1)
        return torch.searchsorted(bounds / bounds[:, -1:], marks, right=True)

    def _take(self, states: Tensor, numbers: Tensor) -> Tensor:
        grouped = states.reshape(*self._own.shape, *self.loop.shape)
        return grouped[torch.arange(len(numbers), device=numbers.device)[:, None], numbers]
