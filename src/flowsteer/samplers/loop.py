"""What a sampler is given: the time grid, and noise that depends on a sample's number and not on its batch."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import torch
from torch import Tensor

from flowsteer.fields import sent, time_on
from flowsteer.randomness import Sampler, draw_rows
from flowsteer.sources import Gaussian


@dataclass(frozen=True)
class Loop:
    """One batch for a sampler to generate. Each draw has a `name` of numbers and strings, and one name is one draw.

    Args:
        rows: the samples' numbers.
        shape: of one sample.
        key: with `rows`, it fixes all noise.
        alike: all samples share one field and one energy, which therefore take a batch of any size.
        first: the noise that the samples start from. By default it is standard Gaussian.
        reported: what the sampler has told `report`.

    >>> loop = Loop(torch.arange(4), (2,), steps=2)
    >>> [(float(t), float(s)) for t, s in loop.intervals()]
    [(0.0, 0.5), (0.5, 1.0)]
    >>> torch.equal(loop.normal("kick")[3:], loop.of(torch.tensor([3])).normal("kick"))
    True
    """

    rows: Tensor
    shape: tuple[int, ...]
    steps: int
    key: tuple[object, ...] = (0,)
    device: torch.device | str = "cpu"
    alike: bool = False
    first: Tensor | None = None
    reported: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.rows, Tensor) or self.rows.ndim != 1 or self.rows.is_floating_point():
            raise ValueError("rows are the samples' numbers, such as torch.arange(100).")
        if self.steps < 1:
            raise ValueError(f"steps must be at least 1, not {self.steps!r}.")

    @property
    def times(self) -> Tensor:
        """From 0 at noise to 1 at data, in equal steps."""
        return sent(self._times, self.device)

    def intervals(self) -> list[tuple[Tensor, Tensor]]:
        """The time at which each step starts, and that at which it ends."""
        return list(pairwise(time_on(self.device, t) for t in self._times))

    def start(self) -> Tensor:
        """In a study, this is the noise that every other method starts these samples from."""
        return self.normal("start") if self.first is None else self.first.clone()

    def draw(self, sampler: Sampler, *name: object) -> Tensor:
        """One draw a sample from `sampler(count, generator)`, such as a source's `sample`."""
        return sent(draw_rows(sampler, self.rows, *self.key, "sampler", *name), self.device)

    def normal(self, *name: object, shape: tuple[int, ...] | None = None) -> Tensor:
        """Of shape (B, *shape), and by default shaped like the samples."""
        return self.draw(Gaussian(self.shape if shape is None else shape).sample, "normal", *name)

    def uniform(self, *name: object) -> Tensor:
        """One number in [0, 1) a sample."""
        return self.draw(lambda count, chance: torch.rand(count, generator=chance), "uniform", *name)

    def of(self, rows: Tensor) -> "Loop":
        """For the noise of other samples than this batch's."""
        return replace(self, rows=rows, first=None)

    def report(self, name: str, values: Tensor) -> None:
        """One value a sample. A study's tables can show their mean."""
        self.reported[name] = values

    @property
    def _times(self) -> Tensor:
        return (torch.arange(self.steps + 1, dtype=torch.float64) / self.steps).float()
