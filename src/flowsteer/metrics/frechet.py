"""The Fréchet distance between two sets of features, from moments that are gathered a batch at a time."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from flowsteer.errors import InputError, require


@dataclass(frozen=True)
class Gaussian:
    mean: Tensor
    covariance: Tensor


@dataclass(frozen=True)
class Moments:
    """A count, a mean and the scatter about it, in float64. Those of batches or shards add up with `+`."""

    count: int
    mean: Tensor
    scatter: Tensor

    @classmethod
    def of(cls, features: Tensor) -> "Moments":
        if features.ndim != 2 or not len(features) or not features.isfinite().all():
            raise ValueError(f"Features must be a finite (N, D) array with rows. These are {tuple(features.shape)}.")
        values = features.double()
        mean = values.mean(dim=0)
        centred = values - mean
        return cls(len(values), mean, centred.T @ centred)

    def __add__(self, other: "Moments") -> "Moments":
        # Chan, Golub and LeVeque's update: unlike raw sums of squares, it loses nothing to a large mean.
        count, shift = self.count + other.count, other.mean - self.mean
        scatter = (self.scatter + other.scatter).addr_(shift, shift, alpha=self.count * other.count / count)
        return Moments(count, self.mean + shift * (other.count / count), scatter)

    def gaussian(self) -> Gaussian:
        if self.count < 2:
            raise ValueError("A covariance needs at least two samples.")
        return Gaussian(self.mean, self.scatter / (self.count - 1))


def frechet_distance(a: Gaussian, b: Gaussian) -> float:
    """|m_a - m_b|^2 + tr(S_a + S_b - 2 (S_a S_b)^(1/2)), as FID is reported: the squared distance."""
    if a.mean.shape != b.mean.shape:
        raise ValueError(f"The sets have {len(a.mean)} and {len(b.mean)} features. Use one extractor for both.")
    fid = require("torch_fidelity.metric_fid", extra="images")
    pair = [{"mu": g.mean.cpu().double().numpy(), "sigma": g.covariance.cpu().double().numpy()} for g in (a, b)]
    return max(fid.fid_statistics_to_metric(*pair, verbose=False)[fid.KEY_METRIC_FID], 0.0)


def read_adm_statistics(path: str | Path) -> Gaussian:
    """`mu` and `sigma` of an ADM reference batch. They cover the whole data set, unlike the images beside them."""
    try:
        with Path(path).expanduser().open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            mean, covariance = (torch.from_numpy(archive[key].astype(np.float64)) for key in ("mu", "sigma"))
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a whole .npz file with the arrays mu and sigma ({error}).") from error
    if mean.ndim != 1 or covariance.shape != (len(mean), len(mean)) or not (mean + covariance).isfinite().all():
        raise InputError(
            f"In {path}, mu and sigma must be finite, of shapes (D,) and (D, D). "
            f"They are {tuple(mean.shape)} and {tuple(covariance.shape)}."
        )
    return Gaussian(mean, covariance)
