"""Writes what PyTorch's sequence layers compute into tests/fixtures, as references."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

from make_fixtures import save
from training_fixtures import Tensors

# The suite has the same.
LENGTHS = [3, 1, 7, 2, 7]
CHANNELS = 3


def each_alone(layer: nn.Module, run: Callable[[torch.Tensor], torch.Tensor]) -> Tensors:
    steps = torch.randn(sum(LENGTHS), CHANNELS, requires_grad=True)
    output = torch.cat([run(own) for own in steps.split(LENGTHS)])
    upstream = torch.randn_like(output)
    output.backward(upstream)
    weights = dict(layer.named_parameters())
    flat = torch.cat([own.flatten() for own in weights.values()])
    gradients = {f"gradient.{name}": own.grad for name, own in weights.items()}
    return {"x": steps, "y": output, "dy": upstream, "dx": steps.grad, "flat": flat} | gradients


def recurrent(layer: nn.Module) -> Tensors:
    return each_alone(layer, lambda steps: layer(steps)[0])


def convolution(kernel: int, dilation: int, causal: bool) -> Tensors:
    layer = nn.Conv1d(CHANNELS, 4, kernel, dilation=dilation, padding=0 if causal else "same")
    before = (kernel - 1) * dilation * causal
    return each_alone(layer, lambda steps: layer(functional.pad(steps.T, (before, 0))).T)


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    cases = {
        "lstm": recurrent(nn.LSTM(CHANNELS, 9)),
        "lstmDeep": recurrent(nn.LSTM(CHANNELS, 3, 2, bidirectional=True)),
        "gru": recurrent(nn.GRU(CHANNELS, 9, bias=False)),
        "gruDeep": recurrent(nn.GRU(CHANNELS, 3, 2, bidirectional=True)),
        "same": convolution(4, 1, causal=False),
        "causal": convolution(3, 2, causal=True),
    }
    save(
        "sequences",
        {f"{case}.{name}": own for case, all_ in cases.items() for name, own in all_.items()},
    )


if __name__ == "__main__":
    main()
