"""Means over squares as matrix products: PyTorch's pooling is several times slower on one band."""

from functools import lru_cache

import torch
from torch import Tensor


def pooled(images: Tensor, pool: int) -> Tensor:
    """Square images, with each pool×pool pixels as one."""
    means = _means(images.shape[-1], pool, pool)
    return means @ (images @ means.T)


def smoothed(images: Tensor, width: int) -> Tensor:
    """Square images, with each pixel as the mean of those in a square of this odd width."""
    means = _means(images.shape[-1], width, 1)
    return means @ (images @ means.T)


@lru_cache
def _means(side: int, width: int, stride: int) -> Tensor:
    middles = torch.arange(side // stride)[:, None] * stride + (stride - 1) / 2
    near = (torch.arange(side) - middles).abs() < width / 2
    return near / near.sum(1, keepdim=True)
