"""The reference networks in PyTorch, with Firesteel's names, for fixtures and benchmarks."""

from collections import OrderedDict

import torch
from torch import nn


class Concat(nn.Sequential):
    """Feeds its input to every branch, and joins their outputs along the channels."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([branch(x) for branch in self], dim=1)


def lenet(batch_norm: bool) -> nn.Module:
    def activate(norm: nn.Module) -> list[nn.Module]:
        return [*([norm] if batch_norm else []), nn.ReLU(inplace=True)]

    bias = not batch_norm
    return nn.Sequential(
        *(nn.Conv2d(1, 20, 5, bias=bias), *activate(nn.BatchNorm2d(20)), nn.MaxPool2d(2)),
        *(nn.Conv2d(20, 50, 5, bias=bias), *activate(nn.BatchNorm2d(50)), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(800, 500, bias=bias), *activate(nn.BatchNorm1d(500))),
        nn.Linear(500, 10),
    )


# GoogLeNet's inception blocks. Each has its name, the width of its 1x1 branch, the widths of its
# 3x3 and double 3x3 branches, its kind of pooling, and the width of the projection after that.
# A block without a 1x1 branch halves the image, and has no projection.
BLOCKS = [
    ("3a", 64, (64, 64), (64, 96), nn.AvgPool2d, 32),
    ("3b", 64, (64, 96), (64, 96), nn.AvgPool2d, 64),
    ("3c", 0, (128, 160), (64, 96), nn.MaxPool2d, 0),
    ("4a", 224, (64, 96), (96, 128), nn.AvgPool2d, 128),
    ("4b", 192, (96, 128), (96, 128), nn.AvgPool2d, 128),
    ("4c", 160, (128, 160), (128, 160), nn.AvgPool2d, 96),
    ("4d", 96, (128, 192), (160, 192), nn.AvgPool2d, 96),
    ("4e", 0, (128, 192), (192, 256), nn.MaxPool2d, 0),
    ("5a", 352, (192, 320), (160, 224), nn.AvgPool2d, 128),
    ("5b", 352, (192, 320), (192, 224), nn.MaxPool2d, 128),
]


def googlenet_v2() -> nn.Module:
    def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2),
            nn.BatchNorm2d(outputs, eps=1e-3),
            nn.ReLU(inplace=True),
        )

    halve = nn.MaxPool2d(3, 2, ceil_mode=True)
    stem = nn.Sequential(conv(3, 64, 7, 2), halve, conv(64, 64, 1), conv(64, 192, 3), halve)
    stages: OrderedDict[str, nn.Module] = OrderedDict(stem=stem)
    channels = 192
    for name, single, (a, b), (c, d), pool, projection in BLOCKS:
        stride = 1 if single else 2
        once = nn.Sequential(conv(channels, a, 1), conv(a, b, 3, stride))
        twice = nn.Sequential(conv(channels, c, 1), conv(c, d, 3), conv(d, d, 3, stride))
        if single:
            pooled = nn.Sequential(pool(3, 1, 1, ceil_mode=True), conv(channels, projection, 1))
            stages[f"inception{name}"] = Concat(conv(channels, single, 1), once, twice, pooled)
        else:
            stages[f"inception{name}"] = Concat(once, twice, halve)
        channels = single + b + d + (projection or channels)
    stages["head"] = nn.Sequential(nn.AvgPool2d(7), nn.Flatten(), nn.Linear(channels, 1000))
    return nn.Sequential(stages)


def named(name: str) -> tuple[nn.Module, tuple[int, ...]]:
    """A benchmark's network, and the shape of its rows."""
    if name == "googlenetV2":
        return googlenet_v2(), (3, 224, 224)
    if name == "resnet18":
        import torchvision

        return torchvision.models.resnet18(), (3, 224, 224)
    if name == "mlp":
        hidden = (nn.Linear(784, 300), nn.ReLU(True), nn.Linear(300, 100), nn.ReLU(True))
        return nn.Sequential(*hidden, nn.Linear(100, 10)), (784,)
    return lenet(batch_norm=name != "lenet"), (1, 28, 28)
