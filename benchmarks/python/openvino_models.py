"""Converts the published models for OpenVINO, and quantises them with NNCF.

Usage: openvino_models.py TABLES FOLDER

Each model gets a folder, with the files that openvino_peer.py reads. A model that already has one
is left as it is.
"""

import json
import sys
from pathlib import Path
from typing import Any

import nncf
import openvino
import timm
import torch
import transformers
from PIL import Image

from common.published_peers import ImagePeer
from openvino_peer import pixels
from published_models import MODELS, PublishedModel
from runtime_peers import as_module
from text_batches import padded

# A model in float, the settings that its inputs are prepared by, and inputs to calibrate it on.
Converted = tuple[Any, dict[str, Any], list[Any]]


def text_model(model: PublishedModel, texts: list[str]) -> Converted:
    """The encoder, from token ids and their mask to a vector for each token."""
    encoder = transformers.AutoModel.from_pretrained(model.name, add_pooling_layer=False)
    pad_id = encoder.config.pad_token_id
    ids = [tokens.ids for tokens in model.tokenizer().encode_batch(texts)]
    converted = openvino.convert_model(
        as_module(encoder, lambda matrix, mask: encoder(matrix, attention_mask=mask)[0]),
        # The example has padding, so that tracing does not leave out the mask.
        example_input=tuple(map(torch.from_numpy, padded([ids[0], ids[0][:-1]], pad_id))),
        input=[[-1, -1], [-1, -1]],
    )
    return converted, {"pad_id": pad_id}, [padded([text_ids], pad_id) for text_ids in ids]


def image_model(model: PublishedModel, files: list[bytes]) -> Converted:
    """The network, from the bytes of one resized image to its embedding."""
    peer = ImagePeer(model.name, has_head=True)
    if peer.is_timm:
        config = timm.data.resolve_model_data_config(peer.model)
        mean, deviation, size = config["mean"], config["std"], config["input_size"][-1]
        resample = Image.Resampling[config["interpolation"].upper()]
        shorter_side = int(size / config["crop_pct"])
    else:
        processor = transformers.AutoImageProcessor.from_pretrained(model.name, backend="pil")
        mean, deviation, size = processor.image_mean, processor.image_std, processor.size["height"]
        resample, shorter_side = processor.resample, None
    example = torch.zeros(1, 3, size, size)
    converted = openvino.convert_model(
        as_module(peer.model, peer.embeddings), example_input=example, input=list(example.shape)
    )
    # OpenVINO normalises the pixels faster than NumPy would.
    steps = openvino.preprocess.PrePostProcessor(converted)
    steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    normalising = steps.input().preprocess().convert_element_type(openvino.Type.f32)
    normalising.mean([255 * value for value in mean]).scale([255 * value for value in deviation])
    settings = {"size": size, "shorter_side": shorter_side, "resample": int(resample)}
    return steps.build(), settings, [pixels(file, settings) for file in files]


def write(model: PublishedModel, tables: Path, folder: Path) -> None:
    convert = text_model if model.reads_text else image_model
    converted, settings, calibration = convert(model, model.calibration_inputs(tables))
    openvino.save_model(converted, folder / "float.xml", compress_to_fp16=False)
    quantised = nncf.quantize(
        converted,
        nncf.Dataset(calibration),
        subset_size=len(calibration),
        model_type=None if model.convolution_gflop else nncf.ModelType.TRANSFORMER,
    )
    openvino.save_model(quantised, folder / "int8.xml", compress_to_fp16=False)
    (folder / "settings.json").write_text(json.dumps(settings))
    if model.reads_text:
        model.tokenizer().save(str(folder / "tokenizer.json"))


def main(tables: Path, parent: Path) -> None:
    torch.set_grad_enabled(False)
    for model in MODELS:
        folder, unfinished = parent / model.title, parent / f"{model.title}.part"
        if not folder.exists():
            print(f"Converting {model.name}", flush=True)
            unfinished.mkdir(parents=True, exist_ok=True)
            write(model, tables, unfinished)
            unfinished.rename(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
