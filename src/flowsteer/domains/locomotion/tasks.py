"""The nine D4RL locomotion tasks (Fu et al., arXiv 2004.07219; data under CC BY 4.0), and where their files are."""

from dataclasses import dataclass

from flowsteer.domains.locomotion.robots import ROBOTS

ADDRESS = "http://rail.eecs.berkeley.edu/datasets/offline_rl/gym_mujoco_v2"


@dataclass(frozen=True)
class Task:
    robot: str
    quality: str

    @property
    def file_name(self) -> str:
        return f"{self.robot}_{self.quality.replace('-', '_')}-v2.hdf5"

    @property
    def url(self) -> str:
        return f"{ADDRESS}/{self.file_name}"


TASKS = {
    f"{robot}-{quality}-v2": Task(robot, quality)
    for quality in ("medium-expert", "medium", "medium-replay")
    for robot in ROBOTS
}
