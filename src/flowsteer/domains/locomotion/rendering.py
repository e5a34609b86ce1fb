"""Pictures of a robot from stored joint positions.

A broken OpenGL driver can end the process that loads it, and the driver is fixed once MuJoCo is imported. So each
attempt runs in a child process.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

from flowsteer.domains.locomotion.environments import make_environment
from flowsteer.domains.locomotion.robots import find_robot


def render_frames(robot: str, qpos: np.ndarray, *, size: int = 240) -> np.ndarray | None:
    """(frames, size, size, 3) bytes, one frame a row of `qpos`; or None, with a warning, where nothing can render.

    MUJOCO_GL picks the driver. Without it, Linux tries the two that need no display.
    """
    joints = (find_robot(robot).observation_size + 1) // 2
    if np.ndim(qpos) != 2 or not len(qpos) or np.shape(qpos)[1] != joints:
        raise ValueError(f"{robot} needs joint positions of shape (frames, {joints}), not {np.shape(qpos)}.")
    chosen = os.environ.get("MUJOCO_GL")
    drivers = [chosen] if chosen else ["osmesa", "egl"] if sys.platform == "linux" else ["glfw"]
    failures = []
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder) / "exchange.npy"
        np.save(exchange, qpos)
        for driver in drivers:
            child = subprocess.run(
                [sys.executable, "-m", "flowsteer.domains.locomotion.rendering", robot, str(size), exchange],
                env=os.environ | {"MUJOCO_GL": driver},
                capture_output=True,
                text=True,
            )
            if child.returncode == 0:
                return np.load(exchange)
            failures.append(f"{driver}: {(child.stderr.strip().splitlines() or ['no message'])[-1]}")
    warnings.warn(f"No rendering here; on Debian, install libosmesa6. ({'; '.join(failures)})", stacklevel=2)
    return None


def _render(robot: str, size: int, exchange: Path) -> None:
    environment = make_environment(find_robot(robot), size)
    frames = []
    for positions in np.load(exchange):
        environment.set_state(positions, np.zeros(environment.model.nv))
        frames.append(environment.render())
    environment.close()
    np.save(exchange, np.stack(frames))


if __name__ == "__main__":
    _render(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
