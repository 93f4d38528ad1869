"""Choose the block whose FeatureNorm falls most on jigsaws (Yu et al. 2023)."""

import torch
from torch import Tensor

from sar_calib.fit.network import Network, Readout


def jigsaw(chips: Tensor, generator: torch.Generator) -> Tensor:
    """Shuffle each chip's 3×3 tiles, never into their own order. Remainder pixels stay put."""
    count, tile = len(chips), chips.shape[-1] // 3
    order = torch.rand(count, 9, generator=generator).argsort(1)
    order = torch.where((order == torch.arange(9)).all(1, keepdim=True), order.flip(1), order)
    inside = chips[..., : 3 * tile, : 3 * tile]
    tiles = inside.reshape(count, -1, 3, tile, 3, tile).permute(0, 2, 4, 1, 3, 5)
    moved = tiles.flatten(1, 2)[torch.arange(count)[:, None], order].unflatten(1, (3, 3))
    shuffled = chips.clone()
    shuffled[..., : 3 * tile, : 3 * tile] = moved.permute(0, 3, 1, 4, 2, 5).reshape(inside.shape)
    return shuffled


def norm_ratios(network: Network, chips: Tensor, readout: Readout) -> dict[str, float]:
    """By block, the mean of FeatureNorm(x) / FeatureNorm(jigsaw(x)). `readout` is the chips'."""
    generator = torch.Generator().manual_seed(0)
    shuffled = [network.read(jigsaw(part, generator)).norms for part in chips.split(1024)]
    return {
        name: float((norms / torch.cat([part[name] for part in shuffled]).clamp(min=1e-12)).mean())
        for name, norms in readout.norms.items()
    }
