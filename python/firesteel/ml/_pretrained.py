"""The stages that run and fine-tune published text and image models."""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING, Any, TypeVar

from pyspark.ml.wrapper import JavaEstimator, JavaModel
from pyspark.sql import DataFrame
from pyspark.sql.utils import is_remote

from firesteel import _connect, _jar
from firesteel.ml import _environment, _keywords, _params, _remote
from firesteel.ml._estimator import TrainingEstimator
from firesteel.ml._model import FittedModel, NetworkTransformer, SummarisedModel
from firesteel.ml._summaries import (
    EmbeddingTrainingSummary,
    RegressionSummary,
    RegressionTrainingSummary,
)
from firesteel.ml._typed_labels import TypedLabelModel
from firesteel.ml._values import AnyPath, toPath

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = TypeVar("P", bound="Published")


def _prepare_load() -> None:
    """Frees discarded models, and sends the JVM the variables that configure downloads."""
    # Py4J objects are in reference cycles, so without a collection a discarded DataFrame could keep
    # its model's weights in memory for a long time.
    gc.collect()
    if not is_remote():
        _environment.send()


class Published(NetworkTransformer, JavaModel):
    """A stage that runs a published model."""

    @classmethod
    def pretrained(cls: type[P], name: AnyPath) -> P:
        """Loads a model by its id on the Hugging Face Hub, or from a folder.

        An id may end in ``@revision``. The driver downloads the model into the Hub's usual cache. A
        folder may be on any Hadoop file system.
        """
        _prepare_load()
        if is_remote():
            request = {"action": "pretrained", "kind": cls._jvm_class_name(), "name": toPath(name)}
            return cls._of(_remote.make(request, _connect.active_session()))
        return cls._of(getattr(_jar.jvm().ml, cls._jvm_class_name()).pretrained(toPath(name)))

    @classmethod
    def read(cls) -> Any:
        """A reader of the stages that this class saved, from Python or from Scala."""
        _prepare_load()
        return super().read()


class Embedder(Published, _params.EmbeddingSetters):
    """The base of the stages that add a column with a published model's embedding of each row."""

    @property
    def numOutputs(self) -> int:
        """The number of values in an embedding."""
        return int(self._call_java("numOutputs"))


class TextEmbedder(SummarisedModel, Embedder, _params.TextSetters, _params.PromptSetters):
    """Embeds a column of strings, pooled and normalised as the model's own files say.

    >>> TextEmbedder.pretrained("sentence-transformers/all-MiniLM-L6-v2").transform(texts)
    """

    @property
    def summary(self) -> EmbeddingTrainingSummary:
        """The history of the fit, if a :class:`TextEmbedderTuner` returned this embedder."""
        return self._training_summary(EmbeddingTrainingSummary)

    def savePretrained(self, path: AnyPath) -> None:
        """Writes a new folder that ``pretrained`` can load, as can ``sentence-transformers``."""
        self._call_java("savePretrained", toPath(path))


class ImageEmbedder(Embedder, _params.PictureSetters):
    """Embeds a column of encoded images, or of Spark's own, prepared as the model's files say.

    >>> ImageEmbedder.pretrained("facebook/dinov2-small").transform(files)
    """


class PublishedClassificationModel(
    TypedLabelModel, Published, _params.TuningParams, _params.LabelParams, _params.ScoreSetters
):
    """The base of the published models that have a head, their own or a fine-tuned one."""

    def savePretrained(self, path: AnyPath) -> None:
        """Writes a new folder that ``pretrained`` can load, as can ``transformers`` or ``timm``."""
        self._call_java("savePretrained", toPath(path))


class TextClassificationModel(
    PublishedClassificationModel, _params.TextSetters, _params.PairSetters
):
    """Classifies strings, or pairs of them: from ``pretrained``, or a :class:`TextClassifier`."""


class ImageClassificationModel(
    PublishedClassificationModel, _params.PictureSetters, _params.AugmentParams
):
    """Classifies images: from ``pretrained``, or an :class:`ImageClassifier`."""


class TextRegressionModel(
    FittedModel,
    Published,
    _params.TuningParams,
    _params.LabelParams,
    _params.PredictionSetters,
    _params.TextSetters,
    _params.PairSetters,
):
    """Predicts a number from strings or pairs: from ``pretrained``, or a :class:`TextRegressor`."""

    @property
    def summary(self) -> RegressionTrainingSummary:
        """The history of the fit, and the model's errors on its training rows."""
        return self._training_summary(RegressionTrainingSummary)

    def evaluate(self, dataset: DataFrame) -> RegressionSummary:
        """The model's errors on labelled rows."""
        return self._evaluation(RegressionSummary, dataset)

    def savePretrained(self, path: AnyPath) -> None:
        """Writes a new folder that ``pretrained`` can load, as can ``transformers``."""
        self._call_java("savePretrained", toPath(path))


class FineTuner(TrainingEstimator, _params.TuningSetters):
    """The base of the estimators that fine-tune a published model."""

    def _fit(self, dataset: DataFrame) -> Any:
        _prepare_load()
        return super()._fit(dataset)


class ClassifierTuner(
    FineTuner, _params.LabelSetters, _params.ClassWeightSetters, _params.ClassOutputSetters
):
    """The base of the estimators that fine-tune a published model as a classifier."""


class TextClassifier(
    ClassifierTuner,
    JavaEstimator[TextClassificationModel],
    _params.TextSetters,
    _params.PairSetters,
):
    """Fine-tunes a published text model. ``explainParams()`` describes every keyword.

    >>> TextClassifier(baseModel="distilbert/distilbert-base-uncased").fit(texts)
    """

    def __init__(self, **params: Unpack[_keywords.TextClassifier]) -> None:
        super().__init__()
        self._start(params)

    def _create_model(self, java_model: Any) -> TextClassificationModel:
        return TextClassificationModel._of(java_model)


class ImageClassifier(
    ClassifierTuner,
    JavaEstimator[ImageClassificationModel],
    _params.PictureSetters,
    _params.AugmentSetters,
):
    """Fine-tunes a published image model. ``explainParams()`` describes every keyword.

    >>> ImageClassifier(baseModel="timm/resnet18.a1_in1k").fit(files)
    """

    def __init__(self, **params: Unpack[_keywords.ImageClassifier]) -> None:
        super().__init__()
        self._start(params)

    def _create_model(self, java_model: Any) -> ImageClassificationModel:
        return ImageClassificationModel._of(java_model)


class TextRegressor(
    FineTuner,
    JavaEstimator[TextRegressionModel],
    _params.LabelSetters,
    _params.PredictionSetters,
    _params.TextSetters,
    _params.PairSetters,
):
    """Fine-tunes a published text model to predict a number, in any unit.

    ``explainParams()`` describes every keyword.

    >>> TextRegressor(baseModel="distilbert/distilbert-base-uncased", labelCol="price").fit(texts)
    """

    def __init__(self, **params: Unpack[_keywords.TextRegressor]) -> None:
        super().__init__()
        self._start(params)

    def _create_model(self, java_model: Any) -> TextRegressionModel:
        return TextRegressionModel._of(java_model)


class TextEmbedderTuner(
    FineTuner,
    JavaEstimator[TextEmbedder],
    _params.TextSetters,
    _params.PairSetters,
    _params.PromptSetters,
    _params.RankingSetters,
    _params.EmbeddingSetters,
):
    """Fine-tunes a published text model as an embedder, on pairs of texts that belong together.

    A row's negatives are the rest of its batch. ``explainParams()`` describes every keyword.

    >>> TextEmbedderTuner(baseModel=name, inputCol="question", pairCol="answer").fit(pairs)
    """

    def __init__(self, **params: Unpack[_keywords.TextEmbedderTuner]) -> None:
        super().__init__()
        self._start(params)

    def _create_model(self, java_model: Any) -> TextEmbedder:
        return TextEmbedder._of(java_model)
