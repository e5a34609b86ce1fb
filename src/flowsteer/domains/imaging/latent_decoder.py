"""What a user's energy sees of a flow's latents: pixels, left unclipped, since clipping would cut their gradient."""

from functools import lru_cache
from pathlib import Path

from flowsteer import runtime
from flowsteer.domains.imaging.codec import Vae
from flowsteer.domains.shared.own_energy import Decoder


@lru_cache(maxsize=1)
def pixels_of(*, vae: str | Path | None) -> Decoder:
    if vae is None:
        return Decoder()
    return Decoder(Vae(str(vae), runtime.device(), batch=1).unclipped)
