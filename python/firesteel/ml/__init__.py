"""The Spark ML stages. They are thin wrappers of JVM stages, so no row passes through Python."""

from firesteel.ml._belief import (
    DeepBeliefNetwork,
    DeepBeliefNetworkModel,
    RestrictedBoltzmannMachine,
    RestrictedBoltzmannMachineModel,
)
from firesteel.ml._classification import (
    MultilayerPerceptronClassificationModel,
    MultilayerPerceptronClassifier,
    NetworkClassificationModel,
    NetworkClassifier,
)
from firesteel.ml._pretrained import (
    ImageClassificationModel,
    ImageClassifier,
    ImageEmbedder,
    TextClassificationModel,
    TextClassifier,
    TextEmbedder,
    TextEmbedderTuner,
    TextRegressionModel,
    TextRegressor,
)
from firesteel.ml._progress import EpochReport
from firesteel.ml._regression import (
    MultilayerPerceptronRegressionModel,
    MultilayerPerceptronRegressor,
    NetworkRegressionModel,
    NetworkRegressor,
)
from firesteel.ml._summaries import (
    ClassificationTrainingSummary,
    EmbeddingTrainingSummary,
    RegressionSummary,
    RegressionTrainingSummary,
)
from firesteel.ml._tabular import (
    TabularClassificationModel,
    TabularClassifier,
    TabularRegressionModel,
    TabularRegressor,
)

__all__ = [
    "ClassificationTrainingSummary",
    "DeepBeliefNetwork",
    "DeepBeliefNetworkModel",
    "EmbeddingTrainingSummary",
    "EpochReport",
    "ImageClassificationModel",
    "ImageClassifier",
    "ImageEmbedder",
    "MultilayerPerceptronClassificationModel",
    "MultilayerPerceptronClassifier",
    "MultilayerPerceptronRegressionModel",
    "MultilayerPerceptronRegressor",
    "NetworkClassificationModel",
    "NetworkClassifier",
    "NetworkRegressionModel",
    "NetworkRegressor",
    "RegressionSummary",
    "RegressionTrainingSummary",
    "RestrictedBoltzmannMachine",
    "RestrictedBoltzmannMachineModel",
    "TabularClassificationModel",
    "TabularClassifier",
    "TabularRegressionModel",
    "TabularRegressor",
    "TextClassificationModel",
    "TextClassifier",
    "TextEmbedder",
    "TextEmbedderTuner",
    "TextRegressionModel",
    "TextRegressor",
]
