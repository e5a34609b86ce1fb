"""What a guidance is offered at one decision. `given` holds the plans' first observations, and `free` masks them."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from flowsteer import runtime
from flowsteer.domains.locomotion.plan_energy import plan_energy
from flowsteer.domains.locomotion.training_set import windows_in
from flowsteer.domains.shared.case import network_in
from flowsteer.domains.shared.own_energy import Decoder
from flowsteer.energy import Energy
from flowsteer.fields import Field
from flowsteer.precision import with_tf32
from flowsteer.randomness import draw_rows, seed_of
from flowsteer.sampling import sample
from flowsteer.sources import Source, Support
from flowsteer.steering import Steering


def held_field(steering: Steering, free: Tensor, *, flow: Path) -> Field:
    velocity = steering.counted(network_in(flow))
    return lambda x, t: velocity(x, t) * free


def value_energy(steering: Steering, given: Tensor, free: Tensor, *, value: Path, floor: Path) -> Energy:
    """Never in bf16, whose 8 bits could not tell similar plans apart."""
    network = network_in(value) if steering.solving.precision == "strict" else with_tf32(network_in(value))
    return plan_energy(network, network_in(floor), given, free)


def plans_in_units(*, data: Path) -> Decoder:
    """What a user's energy sees: each step's action and observation, as the simulator has them."""
    windows = windows_in(data)
    mean, std = (torch.from_numpy(each).to(runtime.device()) for each in (windows.mean, windows.std))
    sizes = {"action": windows.action_size, "observation": windows.observation_size}
    return Decoder(lambda plans: plans * std + mean, [f"{of}_{at}" for of in sizes for at in range(sizes[of])])


def step_seed(key: tuple[object, ...]) -> int:
    """With one seed for a whole episode, sim_mc would push every plan along the same few directions."""
    return seed_of(*key)


def plans_support(
    steering: Steering,
    field: Field,
    source: Source,
    given: Tensor,
    free: Tensor,
    rows: Tensor,
    key: tuple[object, ...],
    *,
    paired: bool,
) -> Callable[[int], Support]:
    """No training window starts from this very observation, so each episode gets unguided plans of its own."""

    def support(points: int) -> Support:
        numbers, solving = (rows[:, None] * points + torch.arange(points)).flatten(), steering.solving
        noise = draw_rows(source.sample, numbers, *key, "support").to(steering.device)
        starts = torch.where(free > 0, noise.unflatten(0, (-1, points)), given[:, None])
        solver = steering.solver or solving.solver
        plans = sample(field, starts.flatten(0, 1), steps=solving.steps, solver=solver, tolerance=solving.tolerance)
        return Support(plans.view_as(starts), starts if paired else None)

    return support
