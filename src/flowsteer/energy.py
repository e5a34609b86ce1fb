"""An energy J defines the target p(x) exp(-J(x)) and the Lyapunov function V = max(J - floor, 0)."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from flowsteer.errors import InputError
from flowsteer.fields import differentiating


class _Unstated(float):
    """The floor of an energy that gives none. It counts as 0, until a study puts the least J on its data there."""


UNSTATED = _Unstated()


@dataclass(frozen=True)
class Energy:
    """J per sample.

    Args:
        function: maps x of shape (B, ...) to J of shape (B,).
        floor: the least value worth reaching; a number, or one a sample. The library takes 0 where none is given.
        gradient: a closed form of grad J, where autograd is slower or cannot follow `function`.
        table: needed only where J differs by sample (each has its own label or measurement). It maps candidates of
            shape (1 or B, K, ...) to every sample's J of them, of shape (B, K).
        differentiable: false for a J that has only values. Methods that need its gradient then refuse it.
        local_floor: maps x to J at the minimum of its basin, from which a projection's rate then measures V.

    >>> Energy(lambda x: x.square().sum(1)).value_and_gradient(torch.tensor([[1.0, 2.0]]))
    (tensor([5.]), tensor([[2., 4.]]))
    """

    function: Callable[[Tensor], Tensor]
    floor: float | Tensor = UNSTATED
    gradient: Callable[[Tensor], Tensor] | None = None
    table: Callable[[Tensor], Tensor] | None = None
    differentiable: bool = field(default=True, kw_only=True)
    local_floor: Callable[[Tensor], Tensor] | None = field(default=None, kw_only=True)

    def __call__(self, x: Tensor) -> Tensor:
        value = self.function(x)
        if value.shape != x.shape[:1]:
            raise ValueError(f"An energy gives one value a sample, shape ({len(x)},), not {tuple(value.shape)}.")
        return value

    def value_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if not self.differentiable:
            raise InputError("This energy has no gradient. Use smc, resample, mc or sim_mc, and no projection.")
        if self.gradient is not None:
            return self(x), self.gradient(x)
        with differentiating(x) as x:
            value = self(x)
            if not value.requires_grad:
                raise ValueError(
                    "Autograd cannot differentiate this energy. Write it in torch, or give `gradient`. "
                    "Methods that need only its values take it with `differentiable=False`."
                )
            (gradient,) = torch.autograd.grad(value.sum(), x)
        return value.detach(), gradient

    def of_candidates(self, candidates: Tensor) -> Tensor:
        """J of K candidates a sample, or of K that all samples share: (1 or B, K, ...) to (1 or B, K)."""
        if self.table is not None:
            return self.table(candidates)
        return self(candidates.flatten(0, 1)).view(candidates.shape[:2])

    def above_floor(self, value: Tensor) -> Tensor:
        """V, given J."""
        return (value - self.floor).clamp_min(0)

    def above_local_floor(self, value: Tensor, x: Tensor) -> Tensor:
        """V as a rate measures it, given J at x. No basin counts as deeper than the floor."""
        height = self.above_floor(value)
        return height if self.local_floor is None else height.minimum(value - self.local_floor(x)).clamp_min(0)

    @property
    def has_floor(self) -> bool:
        return not isinstance(self.floor, _Unstated)


def require_energy(energy: object) -> None:
    if not hasattr(energy, "value_and_gradient"):
        raise ValueError(f"An energy is flowsteer.Energy(function, floor=...), not a {type(energy).__name__}.")
