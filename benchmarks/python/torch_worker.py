"""Runs a network in PyTorch or ONNX Runtime, as one side of AgainstPyTorch.scala.

Usage: torch_worker.py NETWORK BATCH TASK PRECISION RUNNER THREADS

It answers the requests `steps N` and `memory` on its input, as NetworkWorker.scala does.
"""

import io
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

import torch_sequences
from common import torch_networks

Step = Callable[[], object]


def training(
    network: torch.nn.Module, rows: torch.Tensor, adam: bool, bfloat16: bool
) -> tuple[Step, str]:
    """One training step in PyTorch, and that library's version."""
    if rows.dim() == 4:
        network = network.to(memory_format=torch.channels_last)
        rows = rows.contiguous(memory_format=torch.channels_last)
    labels = torch.arange(len(rows)) % 10
    optimiser = (
        torch.optim.Adam(network.parameters(), lr=1e-4, fused=True)
        if adam
        else torch.optim.SGD(network.parameters(), lr=1e-4, momentum=0.9, fused=True)
    )
    logits = torch.autocast("cpu", torch.bfloat16)(network) if bfloat16 else network

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits(rows), labels).backward()
        optimiser.step()

    return step, torch.__version__


def scoring(network: torch.nn.Module, rows: torch.Tensor) -> tuple[Step, str]:
    """One forward pass in ONNX Runtime, and that library's version."""
    import onnxruntime

    exported = io.BytesIO()
    torch.onnx.export(network.eval(), (rows,), exported, input_names=["rows"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its threads spin within a run, but must not go on spinning through the other sides' turns.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(exported.getvalue(), options)
    inputs = {"rows": rows.numpy()}
    return lambda: session.run(None, inputs), onnxruntime.__version__


def stepper(name: str, batch: int, task: str, precision: str, runner: str) -> tuple[Step, str]:
    if name.startswith(("lstm", "gru")):
        return torch_sequences.training(name, batch, packs=runner == "packed"), torch.__version__
    network, shape = torch_networks.named(name)
    rows = torch.randn(batch, *shape)
    if (task, runner) == ("train", "torch"):
        return training(network, rows, adam=name == "mlp", bfloat16=precision == "bfloat16")
    return scoring(network, rows)


def main(name: str, batch: str, task: str, precision: str, runner: str, threads: str) -> None:
    # Gradients fade to denormal numbers along a long sequence, and those are slow. This must come
    # first, because threads inherit the setting when they start.
    torch.set_flush_denormal(True)
    torch.set_num_threads(int(threads))
    step, version = stepper(name, int(batch), task, precision, runner)
    for request in sys.stdin:
        match request.split():
            case ["steps", count]:
                started = time.perf_counter()
                for _ in range(int(count)):
                    step()
                answer = f"seconds={time.perf_counter() - started}"
            case ["memory"]:
                peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
                answer = f"kibibytes={peak} version={version}"
            case _:
                sys.exit(f"Unknown request: {request}")
        print(answer, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
