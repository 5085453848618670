"""The recurrent networks of the benchmark in PyTorch, on the same lengths as in Workload.scala."""

import itertools
from collections.abc import Callable

import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, pad_sequence

CHANNELS, WIDTH, BATCHES = 32, 128, 10


def training(name: str, batch: int, packs: bool) -> Callable[[], None]:
    """One training step. Batches are packed, or else sorted by length and padded."""
    # A name such as "lstm100" fixes the length. Otherwise a prime scatters lengths from 10 to 200.
    kind, length = name.rstrip("0123456789"), name.lstrip("lstmgru")
    lengths = [int(length or 10 + row * 7919 % 191) for row in range(BATCHES * batch)]
    rows = [torch.randn(steps, CHANNELS) for steps in (lengths if packs else sorted(lengths))]
    groups = [rows[at : at + batch] for at in range(0, len(rows), batch)]
    # Each batch comes with the index of each row's last step.
    batches = itertools.cycle(
        [
            (
                pack_sequence(group, enforce_sorted=False) if packs else pad_sequence(group),
                torch.tensor([len(row) - 1 for row in group]),
            )
            for group in groups
        ]
    )
    recurrent, head = (
        {"lstm": nn.LSTM, "gru": nn.GRU}[kind](CHANNELS, WIDTH, 2),
        nn.Linear(WIDTH, 10),
    )
    optimiser = torch.optim.SGD(
        [*recurrent.parameters(), *head.parameters()], lr=1e-4, momentum=0.9, fused=True
    )
    row_numbers = torch.arange(batch)

    def step() -> None:
        steps, ends = next(batches)
        optimiser.zero_grad()
        outputs, state = recurrent(steps)
        hidden = state[0] if kind == "lstm" else state
        last = hidden[-1] if packs else outputs[ends, row_numbers]
        nn.functional.cross_entropy(head(last), row_numbers % 10).backward()
        optimiser.step()

    return step
