"""The names that a config may use. Anything else is `path/to/file.py:Name`."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from flowsteer.errors import unknown
from flowsteer.study.declarations import Declaration, declaration

COUPLINGS = ("independent", "global_ot", "class_ot", "entropic_ot", "semidiscrete_ot")
GUIDANCE = (
    *("none", "gradient", "cov_a", "cov_g", "mc", "sim_mc", "learned", "ceg", "contrastive", "sim_a", "pigdm"),
    *("resample", "exact", "cfg", "cfg_interval", "cfg_zero_star", "apg", "autoguidance"),
)
PROJECTIONS = ("none", "es", "as", "cs", "cs_strict")
NETWORKS = {
    "mlp": "mlp:MLP",
    "perceptron": "mlp:Perceptron",
    "residual_mlp": "residual:ResidualMLP",
    "correction": "correction:Correction",
    "scalar_potential": "scalar_potential:ScalarPotential",
    "autoencoder": "autoencoder:CountAutoencoder",
    "unet": "unet:UNet",
    "sit": "sit:SiT",
    "convnet": "convnet:ConvClassifier",
    "trajectory_transformer": "trajectory:TrajectoryTransformer",
    "value_transformer": "trajectory:ValueTransformer",
}
RATE = {"delta": ("float | Literal['prescribed']", 1.0), "speed_limit": ("float", 4.0)}


@dataclass(frozen=True)
class Method:
    """`name` is as the config spells it. An own method's `label`, for tables, leaves the file out."""

    name: str
    declared: Declaration

    @property
    def own(self) -> bool:
        return is_own(self.name)

    @property
    def label(self) -> str:
        short = self.name.rpartition(":")[2]
        return self.name if short in COUPLINGS + GUIDANCE + PROJECTIONS else short


def is_own(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py")


def own_entry(name: str) -> str:
    file, _, member = name.rpartition(":")
    return f"{Path(file).expanduser().resolve()}:{member}"


def _method(kind: str, name: str, known: tuple[str, ...], package: str) -> Method:
    if not is_own(name) and name not in known:
        raise unknown(kind, name, known)
    return Method(name, declaration(own_entry(name) if is_own(name) else f"flowsteer.{package}.{name}:{name}"))


@cache
def coupling(name: str) -> Method:
    return _method("coupling", name, COUPLINGS, "couplings")


@cache
def guidance(name: str) -> Method:
    return _method("guidance", name, GUIDANCE, "guidance")


@cache
def projection(name: str) -> Method:
    """The rate and the speed limit belong to the wrapper, so every projection that uses them has the same settings."""
    if not is_own(name) and name not in PROJECTIONS:
        raise unknown("projection", name, PROJECTIONS)
    entry = declaration(own_entry(name)).entry if is_own(name) else name
    rate = {} if name in ("none", "as") else RATE
    defaults, types = ({key: pair[at] for key, pair in rate.items()} for at in (1, 0))
    return Method(name, Declaration(entry, () if name == "none" else ("energy",), defaults, types))  # type: ignore[arg-type]


def network(kind: str) -> Declaration:
    if kind not in NETWORKS:
        raise unknown("network kind", kind, NETWORKS)
    return declaration(f"flowsteer.networks.{NETWORKS[kind]}")
