"""The keyword arguments of each estimator's constructor, for type checkers and editors.

Each class is a ``TypedDict`` that joins groups of params from the generated `_params.py`. A
constructor declares it as ``**params: Unpack[...]``.
"""

from collections.abc import Sequence

from firesteel.ml import _params


class _Estimator(_params.ScoringKeywords, _params.TrainingKeywords): ...


# The keywords that are spelled out here are the params of PySpark's own base classes.
class _Predictor(_Estimator, _params.ActivationKeywords, total=False):
    featuresCol: str
    labelCol: str
    predictionCol: str


class _Classifier(_Predictor, _params.ClassificationKeywords, total=False):
    probabilityCol: str
    rawPredictionCol: str
    thresholds: Sequence[float]


class _Regressor(_Predictor, _params.RegressionKeywords, _params.RowErrorKeywords): ...


class PerceptronClassifier(_Classifier, _params.PerceptronKeywords, _params.BlockKeywords): ...


class PerceptronRegressor(_Regressor, _params.PerceptronKeywords): ...


class NetworkClassifier(_Classifier, _params.NetworkKeywords, _params.ImageKeywords): ...


class NetworkRegressor(_Regressor, _params.NetworkKeywords, _params.ImageKeywords): ...


class _Tabular(_Estimator, _params.TableKeywords): ...


class TabularClassifier(_Tabular, _params.ClassWeightKeywords, _params.ClassOutputKeywords): ...


class TabularRegressor(_Tabular, _params.TableRegressionKeywords, _params.NumberOutputKeywords): ...


class _FineTuner(_Estimator, _params.TuningKeywords): ...


class _ClassifierTuner(
    _FineTuner, _params.LabelKeywords, _params.ClassWeightKeywords, _params.ClassOutputKeywords
): ...


class _TextPairs(_params.TextKeywords, _params.PairKeywords): ...


class TextClassifier(_ClassifierTuner, _TextPairs): ...


class ImageClassifier(_ClassifierTuner, _params.PictureKeywords, _params.AugmentKeywords): ...


class TextRegressor(_FineTuner, _TextPairs, _params.LabelKeywords, _params.PredictionKeywords): ...


class TextEmbedderTuner(
    _FineTuner,
    _TextPairs,
    _params.PromptKeywords,
    _params.RankingKeywords,
    _params.EmbeddingKeywords,
): ...


class Belief(_Estimator, _params.BeliefKeywords, _params.BeliefColumnKeywords): ...


class RestrictedBoltzmannMachine(Belief, _params.OneMachineKeywords): ...


class DeepBeliefNetwork(Belief, _params.StackKeywords): ...
