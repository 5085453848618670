"""Compares real published models in Firesteel with their own libraries, from raw inputs.

Usage: check_published.py TABLES FASHION_MNIST WORK

WORK is a pattern that picks among these checks:
  "matches MODEL"  Firesteel gives the outputs that the model's library gives, in float.
  "keeps MODEL"    With the precision `auto`, embeddings keep a cosine of 0.9995 to those in float.
  "agrees MODEL"   With `auto`, a classifier predicts as it does in float for 99.5% of real rows.
  "exports MODEL"  That library reads what `savePretrained` wrote, and gives the same outputs.
  "tunes MODEL"    The same holds for a TextEmbedderTuner's model, and for a TextRegressor's.
  "learns MODEL"   Fine-tuning at the defaults does as well as a logistic regression.
"""

import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from pyspark.sql import DataFrame, SparkSession
from sklearn.linear_model import LogisticRegression

from common.embeddings import cosines
from common.published_data import garments, photos, reviews
from common.published_peers import TEXTS, ImagePeer, TextPeer, text_embeddings
from common.sessions import cached, start_session
from firesteel import ml

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MOBILENET = "timm/mobilenetv3_small_100.lamb_in1k"
TEXT_MODELS = [
    MINILM,
    CROSS_ENCODER,
    "google-bert/bert-base-uncased",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "distilbert/distilbert-base-uncased",
    SENTIMENT,
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-mpnet-base-v2",
]
IMAGE_MODELS = [
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
    "microsoft/resnet-50",
    MOBILENET,
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
]
EXPORTED = [*TEXT_MODELS[:1], *TEXT_MODELS[4:5], *TEXT_MODELS[6::2], *IMAGE_MODELS[2:]]
LEARNERS = [MINILM, "distilbert/distilbert-base-uncased", MOBILENET, "timm/resnet18.a1_in1k"]
CLASSIFIERS = [SENTIMENT, CROSS_ENCODER, *IMAGE_MODELS[:-1]]
LABELLED = 500
# The rows on which `auto` is compared with float: for embeddings, and for predictions.
EMBEDDED = 200
CLASSIFIED = 1000

Verdict = tuple[bool, str]


def column(scored: DataFrame, name: str) -> Any:
    return np.array([row[0] for row in scored.select(name).collect()])


def text_rows() -> DataFrame:
    pairs = list(zip(TEXTS, TEXTS[1:] + TEXTS[:1], strict=True))
    return SparkSession.active().createDataFrame(pairs, "text string, next string").coalesce(1)


def logit_gap(model: Any, rows: DataFrame, logits: Any) -> float:
    """The largest difference from `logits`. With two classes, only their margin is compared."""
    ours, theirs = column(model.transform(rows), "rawPrediction"), logits.numpy()
    if theirs.shape[1] <= 2:
        ours, theirs = ours[:, 1], theirs[:, -1] - theirs[:, :-1].sum(1)
    return float(abs(ours - theirs).max())


def text_matches(name: str) -> Verdict:
    embedder: Any = ml.TextEmbedder.pretrained(name).setPrecision("float")
    model_spec, tokenizer = (
        embedder._java_obj.modelSpec(),
        transformers.AutoTokenizer.from_pretrained(name),
    )
    ids = tokenizer(TEXTS, truncation=True, max_length=model_spec.maxLength()).input_ids
    same_ids = [list(model_spec.tokens(text)) for text in TEXTS] == ids
    gap = abs(
        column(embedder.transform(text_rows()), "embedding") - text_embeddings(name, TEXTS)
    ).max()
    if name in (CROSS_ENCODER, SENTIMENT):
        pairs = [TEXTS[1:] + TEXTS[:1]] if name == CROSS_ENCODER else []
        model = ml.TextClassificationModel.pretrained(name).setPrecision("float")
        model.setPairCol("next" if pairs else "")
        gap = max(gap, logit_gap(model, text_rows(), TextPeer(name).logits(TEXTS, *pairs)))
    return same_ids and gap < 1e-4, f"the same ids: {same_ids}; outputs within {gap:.1e}"


def image_matches(name: str, files: list[bytes]) -> Verdict:
    has_head = "dinov2" not in name
    peer, rows = ImagePeer(name, has_head), cached(pd.DataFrame({"content": files}))
    pixels = peer.pixels(files)
    embedder = ml.ImageEmbedder.pretrained(name).setPrecision("float")
    ours = column(embedder.transform(rows), "embedding")
    lowest_cosine = cosines(ours, peer.embeddings(pixels).numpy()).min()
    if has_head:
        model = ml.ImageClassificationModel.pretrained(name).setPrecision("float")
        logits = column(model.transform(rows), "rawPrediction")
        lowest_cosine = min(lowest_cosine, cosines(logits, peer.logits(pixels).numpy()).min())
    return lowest_cosine >= 0.999, f"cosines of {lowest_cosine:.5f} or more"


def in_auto_and_float(model: Any, rows: pd.DataFrame, name: str) -> tuple[Any, Any, str]:
    """A column in the default precision and in float, and what the former was on this CPU."""
    frame = cached(rows)
    scored = model.transform(frame)
    choice = re.findall(r"precision=auto: (\w+)", scored._jdf.queryExecution().toString())[0]
    by_default = column(scored, name)
    return by_default, column(model.setPrecision("float").transform(frame), name), choice


def keeps(name: str, rows: pd.DataFrame) -> Verdict:
    embedder = (ml.TextEmbedder if name in TEXT_MODELS else ml.ImageEmbedder).pretrained(name)
    by_default, exact, choice = in_auto_and_float(embedder, rows[:EMBEDDED], "embedding")
    found = cosines(by_default, exact)
    summary = f"in {choice}, the lowest cosine is {found.min():.5f} and the mean {found.mean():.5f}"
    return found.min() >= 0.9995, summary


def agrees(name: str, rows: pd.DataFrame) -> Verdict:
    model: Any
    if name in TEXT_MODELS:
        model = ml.TextClassificationModel.pretrained(name)
        model.setPairCol("next" if name == CROSS_ENCODER else "")
    else:
        model = ml.ImageClassificationModel.pretrained(name)
    by_default, exact, choice = in_auto_and_float(model, rows, "prediction")
    share = (by_default == exact).mean()
    return share >= 0.995, f"in {choice}, {share:.1%} of {len(rows):,} predictions are the same"


def compared_rows(tables: Path, garment_files: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Reviews, each paired with itself or with another, and photos that alternate with garments."""
    texts = reviews(tables).text[:CLASSIFIED]
    passages = [texts[at - at % 2] for at in range(CLASSIFIED)]
    pairs = pd.DataFrame({"text": texts, "next": passages})
    files = zip(photos(CLASSIFIED // 2), garment_files, strict=False)
    return pairs, pd.DataFrame({"content": [file for pair in files for file in pair]})


def exports(name: str, files: list[bytes]) -> Verdict:
    is_text = name in TEXT_MODELS
    inputs = {"text": TEXTS[:6]} if is_text else {"content": files[:6]}
    rows = cached(pd.DataFrame(inputs | {"label": list("abcabc")}))
    kind = ml.TextClassifier if is_text else ml.ImageClassifier
    model = kind(baseModel=name, maxIter=1, solver="sgd", stepSize=1e-3).fit(rows)
    with tempfile.TemporaryDirectory() as parent:
        folder = f"{parent}/model"
        model.savePretrained(folder)
        if is_text:
            logits = TextPeer(folder).logits(TEXTS[:6])
        else:
            peer = ImagePeer(folder, has_head=True)
            logits = peer.logits(peer.pixels(files[:6]))
    gap = logit_gap(model, rows, logits)
    return gap < (1e-3 if is_text else 0.1), f"its library's logits within {gap:.1e}"


def tunes(name: str) -> Verdict:
    rows = text_rows().selectExpr("*", "1000 + 50 * sqrt(length(text)) as label").limit(6)
    settings: dict[str, Any] = {"baseModel": name, "maxIter": 1, "maxLength": 40}
    embedder = ml.TextEmbedderTuner(pairCol="next", prompt="query: ", **settings).fit(rows)
    regressor = ml.TextRegressor(**settings).fit(rows)
    with tempfile.TemporaryDirectory() as parent:
        embedder.savePretrained(f"{parent}/embedder")
        regressor.savePretrained(f"{parent}/regressor")
        embeddings = text_embeddings(f"{parent}/embedder", TEXTS)
        values = TextPeer(f"{parent}/regressor").logits(TEXTS).numpy()[:, 0]
    gap = abs(column(embedder.transform(text_rows()), "embedding") - embeddings).max()
    ratio = abs(column(regressor.transform(text_rows()), "prediction") / values - 1).max()
    found = f"embeddings within {gap:.1e}, and predictions within {ratio:.1e} of their size"
    return gap < 1e-4 and ratio < 1e-4, found


def learns(name: str, labelled: pd.DataFrame) -> Verdict:
    """Fine-tunes on the first rows, against logistic regression at the better of two penalties."""
    is_text = name in TEXT_MODELS
    train, test = cached(labelled[:LABELLED]), cached(labelled[LABELLED:])
    embedder = (ml.TextEmbedder if is_text else ml.ImageEmbedder).pretrained(name)
    known, unknown = (column(embedder.transform(rows), "embedding") for rows in (train, test))
    theirs = max(
        LogisticRegression(C=inverse_penalty, max_iter=2000)
        .fit(known, column(train, "label"))
        .score(unknown, column(test, "label"))
        for inverse_penalty in (1, 100)
    )
    model = (ml.TextClassifier if is_text else ml.ImageClassifier)(baseModel=name).fit(train)
    ours = model.evaluate(test).accuracy
    return ours >= theirs, f"{ours:.1%} right, and logistic regression {theirs:.1%}"


def main(tables: str, fashion_mnist: str, work: str) -> None:
    start_session("10g")
    torch.set_grad_enabled(False)
    texts = reviews(Path(tables)).rename(columns={"garment": "label"})[["text", "label"]]
    texts = texts[texts.label.isin(texts.label.value_counts().index[:10])][: 3 * LABELLED]
    images = garments(Path(fashion_mnist), 3 * LABELLED)
    files = photos(6) + list(images.content[:2])
    pairs, mixed_images = compared_rows(Path(tables), images.content)
    checks: list[tuple[str, list[str], Callable[[str], Verdict]]] = [
        ("matches", TEXT_MODELS, text_matches),
        ("matches", IMAGE_MODELS, lambda name: image_matches(name, files)),
        ("keeps", TEXT_MODELS, lambda name: keeps(name, pairs)),
        ("keeps", IMAGE_MODELS, lambda name: keeps(name, mixed_images)),
        (
            "agrees",
            CLASSIFIERS,
            lambda name: agrees(name, pairs if name in TEXT_MODELS else mixed_images),
        ),
        ("exports", EXPORTED, lambda name: exports(name, files)),
        ("tunes", [name for name in EXPORTED if name in TEXT_MODELS], tunes),
        ("learns", LEARNERS, lambda name: learns(name, texts if name in TEXT_MODELS else images)),
    ]
    verdicts = []
    for verb, names, check in checks:
        for name in names:
            if re.search(work, f"{verb} {name}"):
                holds, found = check(name)
                verdicts.append(holds)
                print(f"{'ok' if holds else 'FAILED'}: {verb} {name}: {found}", flush=True)
    sys.exit(not (verdicts and all(verdicts)))


if __name__ == "__main__":
    main(*sys.argv[1:])
