"""Generated cells of the types that a user asks for, as an .h5ad or an AnnData."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from anndata import AnnData, read_h5ad
from torch import Tensor

from flowsteer.domains.cells.conditions import class_weights, draw_labels
from flowsteer.domains.cells.generated import SUFFIX, write_cells
from flowsteer.domains.cells.latents import restore
from flowsteer.domains.cells.prepared import Description
from flowsteer.domains.shared.case import Outputs, Writer, network_in
from flowsteer.randomness import seed_of


@dataclass(frozen=True, kw_only=True)
class CellWriter(Writer):
    suffix, keeps_scored = SUFFIX, True

    data: Path
    model: Path
    autoencoder: Path | None = None
    learned: bool = False

    @cached_property
    def weights(self) -> Tensor:
        return class_weights(Description(self.data), self.asked)

    def columns(self) -> Sequence[str]:
        return list(Description(self.data).conditions)

    def given(self, rows: Tensor) -> Mapping[str, object]:
        return {"condition": draw_labels(self.weights, rows, *self.case.key)}

    def write(self, path: Path, blocks: Iterable[Outputs]) -> None:
        cells = ((restore(block["samples"].cpu(), network_in(self.model)), block["labels"]) for block in blocks)
        seed = seed_of(*self.case.key)
        write_cells(
            path, cells, data=self.data, autoencoder=self.autoencoder, seed=seed, about=self.about, learned=self.learned
        )

    def collect(self, blocks: Iterable[Outputs]) -> AnnData:
        with TemporaryDirectory() as folder:
            self.write(path := Path(folder, f"cells{SUFFIX}"), blocks)
            return read_h5ad(path)
