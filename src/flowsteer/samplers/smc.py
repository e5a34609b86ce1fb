"""Sequential Monte Carlo, or Feynman-Kac steering. It reaches p exp(-scale J) as the particles grow, from values of J.

From t to s, with x^ = x + (1 - t) u and k = (t (1 - s) / (s (1 - t)))^eta, each particle takes a stochastic step:

    x <- s d + (1 - s) (k (x - t d) / (1 - t) + sqrt(1 - k^2) z),   z ~ N(0, I)

d is x^, extrapolated from the step before to make the step second order (SDE-DPM-Solver++, Lu et al., 2022). It keeps
the flow's distributions only for a Gaussian source under the independent coupling. A particle's log weight gains each
change in -scale s^ramp J(x^), and particles are resampled when their effective size falls below half. An early x^ is
only a guess, and at full strength it would kill particles that end well.
Source: Wu et al. (2023); Singhal et al. (2025).
"""

from typing import Annotated

import torch
from torch import Tensor

from flowsteer.energy import Energy, require_energy
from flowsteer.fields import Field, end_point
from flowsteer.guidance.resample import Tilt
from flowsteer.pieces.facts import Setting, piece
from flowsteer.samplers.loop import Loop
from flowsteer.samplers.particles import Particles

Each = Annotated[int, Setting(at_least=1, at_most=100_000, multiplies_cost=True, shown=True)]
Population = Annotated[int, Setting(at_least=1, at_most=1_000_000, shown=True, joins_samples=True)]


@piece(title="sequential Monte Carlo", source=("wu2023practical", "singhal2025general", "lu2022dpm"), as_diffusion=True)
@torch.no_grad()
def smc(
    field: Field,
    energy: Energy,
    loop: Loop,
    *,
    scale: Tilt = 1.0,
    particles: Each = 8,
    population: Population = 1,
    ramp: Annotated[float, Setting(at_least=0)] = 1.0,
    eta: Annotated[float, Setting(above=0, at_most=10)] = 1.0,
) -> Tensor:
    """Each output brings `particles`, and `population` outputs pool theirs. `eta` sets how much noise a step renews."""
    require_energy(energy)
    swarm = Particles(loop, particles, population)
    x, earlier = swarm.normal("start"), None
    for step, (t, s) in enumerate(loop.intervals()):
        predicted = end_point(x, t, swarm.velocities(field, x, t))
        swarm.weigh(-scale * s**ramp * swarm.energies(energy, predicted))
        parents = swarm.resample(step)
        x, predicted = swarm.inherit(x, parents), swarm.inherit(predicted, parents)
        aim = predicted
        if earlier is not None and step < loop.steps - 1:
            ahead = (s.logit() - t.logit()) / (t.logit() - loop.times[step - 1].logit())
            aim = predicted + ahead / 2 * (predicted - swarm.inherit(earlier, parents))
        kept = (t * (1 - s) / (s * (1 - t))) ** eta
        noise = kept * (x - t * aim) / (1 - t) + (1 - kept**2).sqrt() * swarm.normal(step)
        x, earlier = s * aim + (1 - s) * noise, predicted
    # The last step ends on x^, so the weights already hold J of the finished particles.
    return swarm.outputs(x)
