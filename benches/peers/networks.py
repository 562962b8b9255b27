"""Time a training step and a reconstruction of Resolvent's networks, written in PyTorch, on one core.

Install: conda-forge's pytorch-cpu. Run: python networks.py SIDE VIEWS
The projector is a CSR matrix with two weights for each pixel and view. Each time is the better of
PyTorch's two memory layouts.
"""

import json
import math
import sys
import time
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

SIDE, VIEWS = map(int, sys.argv[1:3])
BINS = math.ceil(SIDE * math.sqrt(2))


def projector() -> tuple[Tensor, Tensor]:
    axis = torch.arange(SIDE) - (SIDE - 1) / 2
    angles = torch.arange(VIEWS)[:, None, None] * math.pi / VIEWS
    position = (axis * angles.cos() - axis[:, None] * angles.sin() + (BINS - 1) / 2).flatten(1)
    first = position.floor().long() + BINS * torch.arange(VIEWS)[:, None]
    pixels = torch.arange(SIDE**2).repeat(2 * VIEWS)
    indices = torch.stack([torch.cat([first, first + 1]).flatten(), pixels])
    values = torch.cat([1 - position.frac(), position.frac()]).flatten() / SIDE
    matrix = torch.sparse_coo_tensor(indices, values, (VIEWS * BINS, SIDE**2)).coalesce()

    def compressed(coordinates: Tensor) -> Tensor:
        rows = coordinates.to_sparse_csr()
        return torch.sparse_csr_tensor(
            rows.crow_indices().int(), rows.col_indices().int(), rows.values(), rows.shape
        )

    return compressed(matrix), compressed(matrix.t().coalesce())


class Project(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, matrix: Tensor, transpose: Tensor) -> Tensor:
        context.transpose = transpose
        return matrix @ x

    @staticmethod
    def backward(context: Any, *pulled: Tensor) -> tuple[Tensor, None, None]:
        return context.transpose @ pulled[0], None, None


def block(*channels: int, ends_linear: bool = True) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(channels):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.LeakyReLU(0.1, inplace=True)]
    return nn.Sequential(*layers[: len(layers) - ends_linear])


class PrimalDual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.matrices = projector()
        self.dual = nn.ModuleList(block(7, 32, 32, 5) for _ in range(10))
        self.primal = nn.ModuleList(block(6, 32, 32, 5) for _ in range(10))

    def forward(self, start: Tensor) -> Tensor:
        y = torch.ones(1, 1, VIEWS, BINS)
        f, h = start.repeat(1, 5, 1, 1), torch.zeros(1, 5, VIEWS, BINS)
        for dual, primal in zip(self.dual, self.primal, strict=True):
            predicted = Project.apply(f[0, 1].flatten(), *self.matrices).view(y.shape)
            h = h + dual(torch.cat([h, predicted - y, y], 1))
            pulled = Project.apply(h[0, 0].flatten(), *self.matrices[::-1]).view(start.shape)
            f = f + primal(torch.cat([f, pulled], 1))
        return f[:, :1]


class Unet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            block(a, b, b, ends_linear=False) for a, b in pairwise([1, 32, 64, 128, 256])
        )
        self.up = nn.ModuleList(
            block(3 * width, width, width, ends_linear=False) for width in (32, 64, 128)
        )
        self.last = block(32, 1)

    def level(self, x: Tensor, level: int) -> Tensor:
        here = self.down[level](x)
        if level == len(self.up):
            return here
        below = functional.interpolate(
            self.level(functional.avg_pool2d(here, 2), level + 1), scale_factor=2
        )
        return self.up[level](torch.cat([here, below], 1))

    def forward(self, start: Tensor) -> Tensor:
        return start + self.last(self.level(start, 0))


def squared_error(network: nn.Module, start: Tensor, truth: Tensor) -> Tensor:
    return functional.mse_loss(network(start), truth)


def critic_loss(critic: nn.Module, start: Tensor, truth: Tensor) -> Tensor:
    """With plain leaky rectifiers, which cost less than Resolvent's smoothed ones."""
    between = ((start + truth) / 2).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (
        critic(truth).mean() - critic(start).mean() + 10 * (slope.square().mean().sqrt() - 1) ** 2
    )


def best_of(work: Callable[[], object]) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(seconds() for _ in range(6))


def times(
    network: nn.Module, loss: Callable[[nn.Module, Tensor, Tensor], Tensor]
) -> tuple[float, float]:
    start, truth = torch.rand(2, 1, 1, SIDE, SIDE)
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-5, fused=True)

    def step() -> None:
        optimiser.zero_grad()
        loss(network, start, truth).backward()
        optimiser.step()

    stepping = best_of(step)
    with torch.inference_mode():
        return stepping, best_of(lambda: network(start))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    models: list[
        tuple[str, Callable[[], nn.Module], Callable[[nn.Module, Tensor, Tensor], Tensor]]
    ] = [
        ("lpd", PrimalDual, squared_error),
        ("unet", Unet, squared_error),
        ("ar", lambda: block(1, 16, 16, 16, 16, ends_linear=False), critic_loss),
    ]
    for name, make, loss in models:
        layouts = [
            times(make().to(memory_format=form), loss)
            for form in (torch.contiguous_format, torch.channels_last)
        ]
        step, apply = map(min, zip(*layouts, strict=True))
        print(
            json.dumps(
                {"model": name, "step_s": step, "apply_s": apply, "version": torch.__version__}
            ),
            flush=True,
        )
