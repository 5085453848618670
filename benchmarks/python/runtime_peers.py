"""The peers of against_runtimes.py. Each is a function of its inputs and a batch size."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from sentence_transformers import SentenceTransformer

from common.published_peers import ImagePeer, decoded
from common.sessions import THREADS
from text_batches import mean_embeddings

Peer = Callable[[list[Any], int], Any]


def runtime(file: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def as_module(model: Any, run: Callable[..., Any]) -> Any:
    """Wraps `run`, which uses `model`'s weights, as a module that PyTorch can trace."""

    class Wrapper(torch.nn.Module):
        def forward(self, *values: Any) -> Any:
            return run(*values)

    wrapper = Wrapper()
    wrapper.add_module("weights", model)
    return wrapper.eval()


def exported(model: Any, run: Callable[..., Any], inputs: dict[str, Any], axes: list[int]) -> Any:
    """Exports `run` to ONNX, and opens it. It uses `model`'s weights, and `axes` may vary."""
    varying = {name: {axis: f"size{axis}" for axis in axes} for name in inputs}
    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder, "model.onnx"))
        torch.onnx.export(
            as_module(model, run),
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            dynamic_axes=varying,
            dynamo=False,
        )
        return runtime(file)


def sentence_transformers(name: str) -> Peer:
    model = SentenceTransformer(name, device="cpu")
    return lambda texts, batch: model.encode(texts, batch_size=batch)


def texts_on_onnx(name: str, file: str | None) -> Peer:
    """Runs the published ONNX `file`, or else an export, on texts that are sorted by length."""
    model = SentenceTransformer(name, device="cpu")
    tokenizer, encoder = model.tokenizer, model[0].auto_model
    if file:
        session = runtime(file)
    else:
        sample = tokenizer(["a few words", "one"], padding=True, return_tensors="pt")
        inputs = {key: sample[key] for key in ("input_ids", "attention_mask")}
        session = exported(
            encoder, lambda ids, mask: encoder(ids, attention_mask=mask)[0], inputs, [0, 1]
        )
    input_names = [each.name for each in session.get_inputs()]

    def run(ids: Any, mask: Any) -> Any:
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        return session.run(None, {key: feed[key] for key in input_names})[0]

    def embed(texts: list[str], batch: int) -> Any:
        ids = tokenizer(texts, truncation=True, max_length=model.max_seq_length).input_ids
        return mean_embeddings(ids, batch, tokenizer.pad_token_id, run)

    return embed


def image_peers(name: str) -> dict[str, Peer]:
    """PyTorch and ONNX Runtime, which both get their images decoded on every core."""
    peer, pool = ImagePeer(name, has_head=True), ThreadPoolExecutor(THREADS)
    session = exported(peer.model, peer.embeddings, {"pixels": torch.zeros(2, 3, 224, 224)}, [0])
    peer.model.to(memory_format=torch.channels_last)

    def in_batches(run: Callable[[Any], Any]) -> Peer:
        def embed(files: list[bytes], batch: int) -> Any:
            pixels = torch.stack(list(pool.map(lambda file: peer.prepare(decoded(file)), files)))
            with torch.inference_mode():
                return np.concatenate([run(part) for part in pixels.split(batch)])

        return embed

    return {
        "PyTorch": in_batches(
            lambda part: peer.embeddings(part.contiguous(memory_format=torch.channels_last)).numpy()
        ),
        "ONNX Runtime": in_batches(lambda part: session.run(None, {"pixels": part.numpy()})[0]),
    }


def fine_tuned(
    name: str, texts: list[str], labels: Any, precision: str
) -> Callable[[list[str]], Any]:
    """Trains one epoch of AdamW on batches of 32 texts of similar length. Returns a predictor."""
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        name, num_labels=int(labels.max()) + 1
    ).train()

    def logits(batch_texts: list[str]) -> Any:
        return model(
            **tokenizer(
                batch_texts, truncation=True, max_length=256, padding=True, return_tensors="pt"
            )
        ).logits

    lengths = torch.tensor([len(ids) for ids in tokenizer(texts).input_ids])
    groups = torch.randperm(len(texts)).split(50 * 32)
    batches = [batch for rows in groups for batch in rows[lengths[rows].argsort()].split(32)]
    solver = torch.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=0.01, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(
        solver, len(batches) // 10, len(batches)
    )
    for at in torch.randperm(len(batches)):
        rows = batches[at].tolist()
        with torch.enable_grad():
            with torch.autocast("cpu", enabled=precision == "bfloat16"):
                scores = logits([texts[row] for row in rows])
            torch.nn.functional.cross_entropy(scores.float(), torch.tensor(labels[rows])).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        solver.step()
        schedule.step()
        solver.zero_grad()
    model.eval()
    return lambda others: np.concatenate(
        [logits(others[at : at + 16]).argmax(1) for at in range(0, len(others), 16)]
    )
