"""The base classes of the models.

A model wraps either a model in the driver's JVM, or one in a Spark Connect server. A *step* is one
position of a sequence, such as a token.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pyspark.ml.linalg import DenseVector, Vector
from pyspark.ml.wrapper import JavaTransformer
from pyspark.sql import DataFrame, SparkSession

from firesteel.ml import _params, _rows
from firesteel.ml._remote import RemoteModel, RemoteSummary, make
from firesteel.ml._stage import Stage
from firesteel.ml._summaries import Summary
from firesteel.ml._values import AnyPath, toPath
from firesteel.nn import Module
from firesteel.nn._module import Json, Table

T = TypeVar("T", bound="NetworkTransformer")
M = TypeVar("M", bound="SummarisedModel")
R = TypeVar("R", bound=Summary)


class NetworkTransformer(Stage, JavaTransformer, _params.ScoringSetters):
    """The base of every stage that has a trained network."""

    # The model on a Spark Connect server. Without Connect it is None, and `_java_obj` is used.
    _remote: RemoteModel | None = None

    def describe(self) -> str:
        """A table of the network's operations, and the memory that a batch needs."""
        return Table(self._call_java("describe"))

    @classmethod
    def _of(cls: type[T], jvm_model: Any) -> T:
        """Wraps a model of the JVM, or of a Spark Connect server, and reads its params."""
        if isinstance(jvm_model, RemoteModel):
            model = cls()
            model._remote = jvm_model
            jvm_model.initialise(model)
        else:
            model = cls(jvm_model)
            model._transfer_params_from_java()
        return model

    def _transform(self, dataset: DataFrame) -> DataFrame:
        if self._remote is not None:
            return self._remote.frame(self, "transform", dataset)
        scored: DataFrame = super()._transform(dataset)
        return scored

    def _call_java(self, name: str, *args: Any) -> Any:
        """Calls a method of the JVM's model, after sending it the current params."""
        if self._remote is not None:
            return self._remote.call(self, name, *args)
        self._transfer_params_to_java()
        return super()._call_java(name, *args)

    def _save_remote(self, request: Json, session: Any) -> None:
        assert self._remote is not None
        self._remote.ask(self, request)

    @classmethod
    def _load_remote(cls: type[T], request: Json, session: Any) -> T:
        return cls._of(make(request, session))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"{self!r}\n{self.describe()}")


class SummarisedModel(NetworkTransformer):
    """The base of the models that an estimator can return, which then have a training summary."""

    # The training summary on a Spark Connect server, or None without Connect.
    _remote_summary: RemoteSummary | None = None

    @property
    def hasSummary(self) -> bool:
        """True for a model that ``fit`` returned, and not for a copy or a loaded one."""
        if self._remote is not None:
            return self._remote_summary is not None
        return bool(self._java_obj.hasSummary())

    def copy(self: M, extra: Any = None) -> M:
        """A model with the same weights, and the params in ``extra``. It has no summary."""
        other = super().copy(extra)
        other._remote_summary = None
        return other

    def _training_summary(self, kind: type[R]) -> R:
        """The summary of the fit, wrapped in the class `kind`."""
        if not self.hasSummary:
            advice = " Use evaluate." if hasattr(self, "evaluate") else ""
            raise RuntimeError(
                f"No training summary available for this {type(self).__name__}.{advice}"
            )
        return kind._of(self._remote_summary or self._java_obj.summary())


class FittedModel(SummarisedModel, _params.TrainingParams):
    """The base of the models that keep their estimator's params."""

    def saveWeights(self, path: AnyPath) -> None:
        """Writes a safetensors file for PyTorch's ``load_state_dict``, to any Hadoop path."""
        self._call_java("saveWeights", toPath(path))

    def _evaluation(self, kind: type[R], dataset: DataFrame) -> R:
        """The model's summary on these rows, wrapped in the class `kind`."""
        if self._remote is not None:
            return kind._of(RemoteSummary(self._remote, self, dataset, training=False))
        return kind._of(self._call_java("evaluate", dataset))


class NeuralModel(FittedModel, _params.ActivationSetters):
    """The base of the perceptron and network models."""

    # The name of the output in the ONNX graph.
    _output_name: str

    def to_onnx(self, path: AnyPath) -> None:
        """Writes the network, with any normalisation, to a local ONNX file. It needs ``onnx``.

        The graph takes ``features`` and any named inputs, numbers as float32 and ids as int64. A
        sequence of numbers is padded, and has its rows' lengths in ``<name>_lengths``. The graph
        gives a classifier's ``logits`` or a regressor's ``prediction``. Weights that are too
        large for one file go beside it, in ``<path>.data``.
        """
        from firesteel import _onnx

        _onnx.export(self, Path(toPath(path)))

    def _input_shapes(self) -> Mapping[str, Sequence[int] | None]:
        """Each input's shape by column, or None where none is declared.

        A row that is a bare value feeds the first input.
        """
        return {self.getOrDefault("featuresCol"): None}

    def _predict(self, method: str, col_param: str, row: Any, gives_steps: bool = False) -> Any:
        """Scores one row: plain numbers by the JVM's `method`, and any other by ``transform``.

        `col_param` is the param, such as ``probabilityCol``, whose column has that method's result.
        `gives_steps` says whether the caller expects a list with an item for each time step.
        """
        values = _rows.read(row, self._input_shapes())
        if isinstance(values, Vector):
            return self._call_java(method, values)
        # The result is not needed. The call makes the JVM's model prepare for scoring, so that the
        # copy below shares its broadcast weights.
        self._call_java("numFeatures")
        # An empty name switches an output off, so the copy computes only the one that is wanted.
        outputs = ("rawPredictionCol", "probabilityCol", "predictionCol", "outputLayer")
        outputs_of_regressors = ("errorCol", "reconstructionCol")
        params: dict[str, Any] = {
            name: "" for name in outputs + outputs_of_regressors if self.hasParam(name)
        }
        params |= {col_param: _rows.OUTPUT, "handleInvalid": "error"}
        if self.hasParam("thresholds"):
            params["thresholds"] = None  # Unlike transform, predict ignores them.
        session = SparkSession.active() if self._remote is None else self._remote.model_ref.session
        scored = self.copy()._set(**params)._transform(_rows.frame(session, values))
        result = scored.select(_rows.OUTPUT).collect()[0][0]
        if gives_steps and not isinstance(result, list):
            raise ValueError("The model gives one output for a row, and no steps. Use predict.")
        if isinstance(result, list) and not gives_steps:
            raise ValueError("The model gives an output for each step. Use predictSteps.")
        return result


class PerceptronModel(NeuralModel, _params.PerceptronParams):
    """The base of the two perceptron models."""

    @property
    def weights(self) -> Vector:
        """All weights in Spark's order: each layer's matrix, input by input, then its biases."""
        flat: Vector = self._call_java("weights")
        return flat


class NetworkModel(NeuralModel, _params.NetworkParams, _params.ImageSetters):
    """The base of the two models whose network is built from `firesteel.nn`."""

    # The param whose column holds what predictSteps gives.
    _steps_column: str

    def predictSteps(self, value: Any) -> list[Vector]:
        """For a network that gives a sequence, a vector for each step of one row.

        They are a regressor's outputs, or a classifier's probabilities. The row has any form that
        ``predict`` takes.
        """
        steps = self._predict("predictSteps", self._steps_column, value, gives_steps=True)
        return [DenseVector([step] if isinstance(step, float) else list(step)) for step in steps]

    def getNetwork(self) -> Module:
        """The network, which displays as its table for the shapes of this model's inputs."""
        shapes = dict(self.getInputShapes()) if self.isDefined(self.inputShapes) else {}
        if self.isDefined(self.inputShape):
            shapes[""] = self.getInputShape()
        return self.getOrDefault(self.network)._shown_for(shapes)

    def _input_shapes(self) -> Mapping[str, Sequence[int] | None]:
        named = self.getInputCols() if self.isDefined(self.inputCols) else []
        shapes = {name: self.getInputShapes().get(name) for name in named}
        unnamed = self.getInputShape() if self.isDefined(self.inputShape) else None
        shapes.setdefault(self.getOrDefault("featuresCol"), unnamed)
        if not self.getOrDefault(self.network)._reads_steps():
            return shapes
        # The network reads sequences, so each declared shape is that of one step.
        return {name: shape and _rows.StepShape(shape) for name, shape in shapes.items()}
