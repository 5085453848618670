"""Runs published models in their own libraries, from raw texts and images, as a reference.

A *peer* is such a model in transformers, timm or sentence-transformers. A model's `name` is its id
on the Hugging Face Hub, or a local folder.
"""

import io
import json
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from PIL import Image
from sentence_transformers import SentenceTransformer

# Texts on which tokenizers tend to differ.
TEXTS = [
    "The dress runs small, but I love it.",
    "",
    " \t\n",
    "Crème brûlée à São Paulo: naïve façade, İstanbul, STRASSE straße",
    "深度学习很有趣。これはテストです。한국어 문장",
    "Great 👍🏽 family 👩‍👩‍👧 flag 🇳🇴 \x00 \ufffd ﬁ",
    "It said [SEP] and <pad> and </s> and [MASK] <mask> aloud ",
    "x" * 300 + " after a long word",
    "A very long review that goes on and on, and on again. " * 150,
]


def is_timm(name: str) -> bool:
    """Whether this is a timm model, whose config has "architecture" and not "architectures"."""
    config = Path(name, "config.json")
    return (
        "architecture" in json.loads(config.read_text())
        if config.exists()
        else name.startswith("timm/")
    )


def timm_model(name: str) -> Any:
    source = "local-dir" if Path(name).exists() else "hf-hub"
    return timm.create_model(f"{source}:{name}", pretrained=True).eval()


def decoded(file: bytes) -> Image.Image:
    return Image.open(io.BytesIO(file)).convert("RGB")


class ImagePeer:
    """An image model with its own preprocessing. `has_head` loads its classifier too."""

    def __init__(self, name: str, has_head: bool) -> None:
        self.is_timm = is_timm(name)
        if self.is_timm:
            self.model = timm_model(name)
            self.prepare = timm.data.create_transform(
                **timm.data.resolve_model_data_config(self.model)
            )
        else:
            kind = (
                transformers.AutoModelForImageClassification if has_head else transformers.AutoModel
            )
            self.model = kind.from_pretrained(name).eval()
            processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
            self.prepare = lambda image: processor(image, return_tensors="pt").pixel_values[0]

    def pixels(self, files: list[bytes]) -> Any:
        return torch.stack([self.prepare(decoded(file)) for file in files])

    def logits(self, pixels: Any) -> Any:
        return self.model(pixels) if self.is_timm else self.model(pixels).logits

    def embeddings(self, pixels: Any) -> Any:
        """The features before the classifier: pooled channels, or a transformer's class token."""
        if self.is_timm:
            return self.model.forward_head(self.model.forward_features(pixels), pre_logits=True)
        found = self.model.base_model(pixels)
        return (
            found.pooler_output.flatten(1)
            if found.last_hidden_state.ndim == 4
            else found.last_hidden_state[:, 0]
        )


class TextPeer:
    """A text classifier with its tokenizer. Two lists of texts are read as pairs."""

    def __init__(self, name: str) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()

    def tokens(self, *texts: list[str]) -> Any:
        return self.tokenizer(*texts, truncation=True, padding=True, return_tensors="pt")

    def logits(self, *texts: list[str]) -> Any:
        return self.model(**self.tokens(*texts)).logits


def text_embeddings(name: str, texts: list[str]) -> Any:
    return SentenceTransformer(name, device="cpu").encode(texts)
