"""The published models that the benchmarks time, with their inputs and their arithmetic."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from common.published_data import photos, reviews
from peak_share import encoder_gflop

# A peer calibrates its int8 on this many inputs, which come before those that are timed.
CALIBRATION_ROWS = 100
# ViT-B cuts an image into 14 by 14 patches, and adds one token for the class.
VIT_TOKENS = 14 * 14 + 1


@dataclass(frozen=True)
class PublishedModel:
    title: str
    # Its name on the Hugging Face Hub.
    name: str
    # So many rows take up to three seconds in float, on two cores with AVX-512.
    rows: int
    # A text model cuts its texts at this many tokens.
    max_tokens: int = 0
    # The arithmetic of a convolutional network for one image, with direct convolutions.
    convolution_gflop: float = 0

    @property
    def reads_text(self) -> bool:
        return self.max_tokens > 0

    def calibration_inputs(self, tables: Path) -> list[Any]:
        return self._first_inputs(tables, CALIBRATION_ROWS)

    def inputs(self, tables: Path, count: int) -> list[Any]:
        """Texts or JPEG files. They all differ, because Firesteel scores a repeated one once."""
        return self._first_inputs(tables, CALIBRATION_ROWS + count)[CALIBRATION_ROWS:]

    def _first_inputs(self, tables: Path, count: int) -> list[Any]:
        return list(reviews(tables).text[:count]) if self.reads_text else photos(count)

    def tokenizer(self) -> Any:
        tokenizer = Tokenizer.from_file(hf_hub_download(self.name, "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_tokens)
        return tokenizer

    def token_counts(self, texts: list[str]) -> list[int]:
        return [len(tokens) for tokens in self.tokenizer().encode_batch(texts)]

    def gflop(self, inputs: list[Any]) -> float:
        """The arithmetic of embedding these inputs. A multiply-add counts as two operations."""
        if self.reads_text:
            return encoder_gflop(self.name, self.token_counts(inputs), first_token_only=False)
        if self.convolution_gflop:
            return self.convolution_gflop * len(inputs)
        return encoder_gflop(self.name, [VIT_TOKENS] * len(inputs), first_token_only=True)


MINILM = PublishedModel("MiniLM-L6", "sentence-transformers/all-MiniLM-L6-v2", 720, max_tokens=256)
MPNET = PublishedModel("MPNet-base", "sentence-transformers/all-mpnet-base-v2", 96, max_tokens=384)
VIT = PublishedModel("ViT-B", "google/vit-base-patch16-224", 36)
RESNET = PublishedModel("ResNet-50", "timm/resnet50.a1_in1k", 160, convolution_gflop=8.17)
MOBILENET = PublishedModel(
    "MobileNetV3", "timm/mobilenetv3_small_100.lamb_in1k", 1000, convolution_gflop=0.111
)
MODELS = (MINILM, MPNET, VIT, RESNET, MOBILENET)
