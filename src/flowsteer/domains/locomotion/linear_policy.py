"""Linear behaviour policies. scripts/train_policies.py trains the ones stored under policies/."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flowsteer.domains.locomotion.robots import find_robot
from flowsteer.files import read_json

POLICY_FOLDER = Path(__file__).with_name("policies")


@dataclass(frozen=True)
class LinearPolicy:
    """action = weights @ (observation - mean) / std."""

    weights: np.ndarray
    mean: np.ndarray
    std: np.ndarray

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        # A matrix product rounds differently for each batch size, and the dynamics would amplify that.
        return (((observations - self.mean) / self.std)[:, None, :] * self.weights).sum(axis=-1)


def policy_file(robot: str) -> Path:
    return POLICY_FOLDER / f"{find_robot(robot).name}.json"


def stored_policies(robot: str) -> list[LinearPolicy]:
    """The robot's snapshots, from the worst to the best."""
    return [
        LinearPolicy(*(np.array(snapshot[key]) for key in ("weights", "mean", "std")))
        for snapshot in read_json(policy_file(robot))["snapshots"]
    ]
