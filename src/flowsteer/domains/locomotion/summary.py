"""What a locomotion data set holds: its episodes, how they ended, and how well they scored."""

from pathlib import Path
from typing import Any

import numpy as np

from flowsteer.domains.locomotion.robots import Robot
from flowsteer.domains.locomotion.transitions import Transitions, check_robot, identify, read_transitions


def inspect(path: Path | str, *, robot: str | None = None) -> dict[str, Any]:
    """Summarise a D4RL file or a Minari data set. Without `robot`, the data itself says which one it is."""
    data = read_transitions(path)
    return summarise(data, check_robot(data, robot, path) if robot else identify(data))


def episode_returns(data: Transitions) -> np.ndarray:
    return np.add.reduceat(data.rewards.astype(np.float64), data.ends - data.lengths)


def summarise(data: Transitions, robot: Robot | None) -> dict[str, Any]:
    """Returns and scores leave out unfinished episodes, unless there are no others.

    `mean_score` counts each episode once, so brief falls weigh much. `mean_score_by_step` weighs episodes by their
    length, as training does.
    """
    finished = data.fell | data.timed_out
    counted = finished if finished.any() else ~finished
    returns, lengths = episode_returns(data)[counted], data.lengths[counted]
    summary: dict[str, Any] = {
        "layout": data.layout,
        "generated": data.generated,
        "robot": robot.name if robot else None,
        "transitions": len(data.rewards),
        "observation_size": data.observations.shape[1],
        "action_size": data.actions.shape[1],
        "episodes": len(data.ends),
        "falls": int(data.fell.sum()),
        "timeouts": int(data.timed_out.sum()),
        "unfinished": int((~finished).sum()),
        "longest_episode": int(data.lengths.max()),
        "mean_return": float(returns.mean()),
        "warnings": [],
    }
    if robot is None:
        summary["warnings"].append("The data fits none of the three robots, so it has no score.")
        return summary
    if data.environment not in (None, robot.environment):
        summary["warnings"].append(
            f"The data comes from {data.environment}, but plans are scored in {robot.environment}, "
            "whose dynamics or rewards may differ."
        )
    scores = robot.score(returns)
    return summary | {
        "mean_score": float(scores.mean()),
        "mean_score_by_step": float(np.average(scores, weights=lengths)),
        "lowest_score": float(scores.min()),
        "highest_score": float(scores.max()),
    }
