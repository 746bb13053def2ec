"""The deconvolution network (section 2.1): convolutional sparse coding (Zeiler et al. 2010), which needs no labels.

A layer explains its input y as the sum of its maps z, each convolved with a filter f, by minimising
FIDELITY / 2 * |f * z - y|^2 + |z|_1. Axes: N pictures, C channels, K filters.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

FIDELITY = 1.0  # lambda
PENALTIES = (0.5, 2.0, 8.0, 32.0)  # beta, which ties the maps ever closer to their sparse auxiliary variable
ITERATIONS = 3  # of conjugate gradients, at each penalty
FILTER_STEPS = 2


def shrink(x: Tensor, by: float) -> Tensor:
    """The auxiliary variable that minimises |xi|_1 + |xi - x|^2 / (2 * by)."""
    return F.softshrink(x, by)


def conjugate_gradients(apply: Callable[[Tensor], Tensor], target: Tensor, guess: Tensor, iterations: int) -> Tensor:
    """Approximately solve apply(x) = target for each picture. `apply` is symmetric and positive definite."""

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(tuple(range(1, a.ndim)), keepdim=True).clamp(min=1e-30)

    direction = residual = target - apply(guess)
    error = dot(residual, residual)
    for _ in range(iterations):
        applied = apply(direction)
        length = error / dot(direction, applied)
        guess, residual = guess + length * direction, residual - length * applied
        error, before = dot(residual, residual), error
        direction = residual + error / before * direction
    return guess


def _unit(filters: Tensor) -> Tensor:
    """Normalise each filter. Otherwise the filters would grow so that the maps could shrink."""
    return F.normalize(filters.flatten(1)).view(filters.shape)


class Layer:
    def __init__(self, like: nn.Conv2d) -> None:
        """Its filters have the shape and the stride of the convolution `like`."""
        self.filters = _unit(torch.randn(like.weight.shape)).to(like.weight.device)  # [K, C, h, w]
        self.stride, self.padding = like.stride[0], like.kernel_size[0] // 2

    def reconstruct(self, maps: Tensor) -> Tensor:
        return F.conv_transpose2d(maps, self.filters, None, self.stride, self.padding, self.stride - 1)

    def _correlate(self, pictures: Tensor) -> Tensor:
        """The transpose of `reconstruct`."""
        return F.conv2d(pictures, self.filters, None, self.stride, self.padding)

    def infer(self, pictures: Tensor) -> Tensor:
        """Sparse maps [N, K, H, W] for [N, C, H * stride, W * stride]."""
        evidence = self._correlate(pictures)
        maps = sparse = torch.zeros_like(evidence)
        for penalty in PENALTIES:
            pull = penalty / FIDELITY

            def apply(z: Tensor, pull: float = pull) -> Tensor:
                return self._correlate(self.reconstruct(z)) + pull * z

            maps = conjugate_gradients(apply, evidence + pull * sparse, maps, ITERATIONS)
            sparse = shrink(maps, 1 / penalty)
        return sparse

    def learn(self, pictures: Tensor) -> Tensor:
        """Infer the maps, then improve the filters for them. Returns the maps."""
        maps = self.infer(pictures)
        for _ in range(FILTER_STEPS):
            error = self.reconstruct(maps) - pictures
            gradient = conv2d_weight(error, self.filters.shape, maps, self.stride, self.padding)
            change = F.conv_transpose2d(maps, gradient, None, self.stride, self.padding, self.stride - 1)
            # The error is quadratic in the filters, so the best length of a step is known.
            self.filters = self.filters - gradient * gradient.square().sum() / change.square().sum().clamp(min=1e-30)
        self.filters = _unit(self.filters)
        return maps


def _contrast(x: Tensor) -> Tensor:
    """Local contrast normalisation. Without it, the filters would all be spent on the local mean."""
    x = x - 0.9 * F.avg_pool2d(x, 5, 1, 2, count_include_pad=False)
    return x / x.std().clamp(min=1e-6)


@torch.no_grad()
def learn_filters(first: nn.Conv2d, second: nn.Conv2d, batches: Iterable[Tensor]) -> None:
    """Set two convolutions' filters from batches of pictures. The second layer explains the first's pooled maps."""
    lower, upper = Layer(first), Layer(second)
    for pictures in batches:
        upper.learn(_contrast(F.max_pool2d(lower.learn(_contrast(pictures)).relu(), 2)))
    first.weight.copy_(lower.filters)
    second.weight.copy_(upper.filters)
