"""Scenario 2 of Lyapunov Guidance in one stage: V and the controller are trained together."""

from pathlib import Path
from typing import Annotated

from torch import nn

from flowsteer.batches import minibatches, rows_of
from flowsteer.domains.shared.case import network_in
from flowsteer.domains.shared.fitting import OpenSet, coupled_batches, network_for, run_trainer, store
from flowsteer.domains.shared.pairing import Pairing
from flowsteer.domains.shared.providers import network_field
from flowsteer.domains.toy.few_shot import scored_points, store_potential
from flowsteer.domains.toy.tasks import MakeTask
from flowsteer.fields import Field
from flowsteer.objectives.potential import importance, joint_loss, weighted_regression
from flowsteer.pieces.facts import Setting
from flowsteer.pieces.values import Settings
from flowsteer.settings import Training
from flowsteer.steering import Steering

Weight = Annotated[float, Setting(at_least=0)]
CONTROLLER = "controller"


def fit(
    folder: Path,
    training_set: OpenSet,
    coupling: Pairing,
    flow: Path,
    task: MakeTask,
    pairs: Settings,
    potential: Settings,
    regression: Settings,
    network: Settings,
    train: Training,
    seed: int,
    *,
    delta: Weight = 0.1,
    penalty: Weight = 1.0,
    effort: Weight = 1e-4,
) -> None:
    """`potential` and `regression` are V's network and settings, and `network` is the controller's.

    V is stored as a staged one is, with the controller in a folder beside it.
    """
    data, (points, scores) = training_set(), scored_points(task, pairs, seed)
    take = rows_of({"scored": points, "score": scores, "weight": importance(scores, regression["alpha"])})
    scored = minibatches(take, len(points), batch=train.batch, seed=seed)
    interpolants = coupled_batches(data, coupling, train, seed)
    value, of_value = network_for(potential, data, seed)
    controller, of_controller = network_for(network, data, seed)
    fidelity = weighted_regression(regression["smoothness"])
    loss = joint_loss(network_in(flow), fidelity, float(scores.min()), delta=delta, penalty=penalty, effort=effort)
    both = nn.ModuleDict({"potential": value, "controller": controller})
    facts = run_trainer(folder, both, loss, lambda step: interpolants(step) | scored(step), train)
    store(folder / CONTROLLER, controller, of_controller, {"training": facts})
    store_potential(folder, value, of_value, facts, points)


def controller_field(steering: Steering, *, joint: Path) -> Field:
    return network_field(steering, network=joint / CONTROLLER)
