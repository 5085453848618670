"""Writes what PyTorch computes into tests/fixtures: make_fixtures.py RESNET18_WEIGHTS.

PyTorchSuite builds the same cases under the same names.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

import torch_networks
import training_fixtures

FOLDER = Path(__file__).parent.parent / "tests" / "fixtures"
IMAGE = (3, 7, 6)


def layer_cases() -> dict[str, tuple[nn.Module, tuple[int, ...]]]:
    branch = nn.Sequential(nn.Conv2d(3, 2, 3, padding=1), nn.BatchNorm2d(2), nn.Tanh())
    joined = torch_networks.Concat(branch, nn.MaxPool2d(3, 1, 1))
    return {
        "linear": (nn.Linear(5, 4), (5,)),
        "conv": (nn.Conv2d(3, 5, 3), IMAGE),
        "conv_options": (nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), 2, False), (4, 7, 5)),
        "conv_one_channel": (nn.Conv2d(1, 3, 5, stride=2, padding=2), (1, 8, 7)),
        "max_pool": (nn.MaxPool2d(2), IMAGE),
        "max_pool_ceil": (nn.MaxPool2d(3, 2, 1, ceil_mode=True), IMAGE),
        "max_pool_last_window": (nn.MaxPool2d(2, 2, 1, ceil_mode=True), (2, 5, 3)),
        "avg_pool": (nn.AvgPool2d((2, 3)), IMAGE),
        "avg_pool_ceil": (nn.AvgPool2d(3, 2, 1, ceil_mode=True), IMAGE),
        "avg_pool_inside": (nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False), IMAGE),
        "global_avg_pool": (nn.AdaptiveAvgPool2d(1), IMAGE),
        "batch_norm_images": (nn.BatchNorm2d(3, eps=1e-3, momentum=0.3), IMAGE),
        "batch_norm_flat": (nn.BatchNorm1d(5), (5,)),
        "lrn": (nn.LocalResponseNorm(5), (7, 2, 3)),
        "lrn_even": (nn.LocalResponseNorm(4, alpha=0.8, beta=0.6, k=2), (7, 2, 3)),
        "relu": (nn.ReLU(), (20,)),
        "leaky_relu": (nn.LeakyReLU(), (20,)),
        "leaky_relu_negative": (nn.Sequential(nn.Linear(4, 9), nn.LeakyReLU(-0.5)), (4,)),
        "sigmoid": (nn.Sigmoid(), (20,)),
        "tanh": (nn.Tanh(), (20,)),
        "gelu": (nn.GELU(), (20,)),
        "silu": (nn.SiLU(), (20,)),
        "mish": (nn.Mish(), (20,)),
        "selu": (nn.SELU(), (20,)),
        "softmax": (nn.Softmax(1), (20,)),
        "softmax_images": (nn.Softmax(1), (3, 2, 2)),
        "dropout_none": (nn.Dropout(0), (20,)),
        "flatten": (nn.Sequential(nn.ReLU(), nn.Flatten()), (3, 2, 2)),
        "identity": (nn.Identity(), (3, 2, 2)),
        "nested": (nn.Sequential(joined, nn.Flatten(), nn.Linear(60, 2)), (3, 4, 3)),
    }


def save(name: str, tensors: dict[str, torch.Tensor]) -> None:
    copies = {key: value.detach().clone().contiguous() for key, value in tensors.items()}
    save_file(copies, FOLDER / f"{name}.safetensors")


def coarse(*shape: int) -> torch.Tensor:
    """BFloat16Array from -3 to 3, so that ties and zeros are common."""
    return torch.randint(-6, 7, shape).double() / 2


def save_layer(name: str, layer: nn.Module, shape: tuple[int, ...]) -> None:
    layer = layer.double()
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    tensors = {key: value.clone() for key, value in layer.named_parameters()}
    x = coarse(3, *shape).requires_grad_()
    y = layer(x)
    dy = coarse(*y.shape)
    y.backward(dy)
    tensors |= {"x": x, "y": y, "dy": dy, "dx": x.grad, "inference": layer.eval()(x)}
    tensors |= {f"gradient.{key}": value.grad for key, value in layer.named_parameters()}
    save(name, tensors | dict(layer.named_buffers()))


def save_losses() -> None:
    x, target, weights = coarse(4, 5).requires_grad_(), coarse(4, 5), torch.rand(4).double()
    labels = torch.tensor([4, 0, 2, 2])
    losses: dict[str, Callable[[], torch.Tensor]] = {
        "cross_entropy": lambda: functional.cross_entropy(x, labels, reduction="none"),
        "squared": lambda: functional.mse_loss(x, target, reduction="none").mean(1),
        "absolute": lambda: functional.l1_loss(x, target, reduction="none").mean(1),
        "huber": lambda: functional.huber_loss(x, target, reduction="none", delta=1.5).mean(1),
    }
    tensors = {"x": x, "target": target, "labels": labels.double(), "weights": weights}
    for name, rows in losses.items():
        total = rows() @ weights
        tensors |= {name: total.reshape(1), f"{name}.dx": torch.autograd.grad(total, x)[0]}
    save("losses", tensors)


def pattern(*shape: int) -> torch.Tensor:
    """Values that the tests can compute for themselves, so that they need not be stored."""
    index = torch.arange(torch.Size(shape).numel(), dtype=torch.int64)
    return ((index * index + 7 * index) % 1009 / 504.0 - 1).reshape(shape)


def save_networks(resnet_weights: str) -> None:
    resnet = torchvision.models.resnet18()
    resnet.load_state_dict(load_file(resnet_weights))
    tensors = {"resnet18": resnet.eval()(pattern(1, 3, 224, 224))}
    for name, network, shape in [
        ("lenet", torch_networks.lenet(batch_norm=True), (4, 1, 28, 28)),
        ("googlenetV2", torch_networks.googlenet_v2(), (1, 3, 224, 224)),
    ]:
        network.double()
        for parameter in network.parameters():
            parameter.data = pattern(*parameter.shape).double() / 8
        tensors[name] = network(pattern(*shape).double())
    save("networks", tensors)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for case in layer_cases():
        torch.manual_seed(0)
        save_layer(case, *layer_cases()[case])
    save_losses()
    save("solvers_start", training_fixtures.starting_network().state_dict())
    save("solvers", training_fixtures.trajectories())
    save("scaled_images", training_fixtures.scaled_images())
    save_networks(sys.argv[1])
    kinds = {"half": torch.float16, "brain": torch.bfloat16, "single": torch.float32}
    values = torch.tensor([0, 1.5, -2, 2**-20, 1024, -torch.inf])
    save("dtypes", {name: values.to(kind) for name, kind in kinds.items()})
