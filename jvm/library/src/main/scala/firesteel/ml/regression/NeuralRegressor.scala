package firesteel.ml

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.regression.{RegressionModel, Regressor}
import org.apache.spark.ml.util.{MLWritable, MLWriter}
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.{DataFrame, Dataset}

import firesteel.data.{Columns, Preparation, ResolvedColumn}
import firesteel.ml.params.{RegressionSetters, RowErrorSetters}
import firesteel.ml.regression.RowErrors
import firesteel.ml.scoring.OutputColumn
import firesteel.nn.io.NetworkWeights
import firesteel.objective.Regression

/**
 * The base class of [[MultilayerPerceptronRegressor]] and [[NetworkRegressor]]. The label is a
 * number, a vector or an array. If `labelCol` is the same as `featuresCol`, it trains an
 * autoencoder.
 */
abstract class NeuralRegressor[
    E <: NeuralRegressor[E, M],
    M <: NeuralRegressionModel[M]] private[firesteel] ()
    extends Regressor[Vector, E, M]
    with NeuralEstimator[E]
    with RegressionSetters[E] {

  /** Creates the subclass's model. `predictsVectors` is false if a prediction is one number. */
  private[firesteel] def model(learned: NetworkWeights, predictsVectors: Boolean): M

  override def copy(extra: ParamMap): E = copied(extra).asStage

  override def transformSchema(schema: StructType): StructType = {
    checkInputs(schema)
    // A custom loss may take several outputs for a label that is one number.
    val vectors =
      hasVectorLabel(schema) || (userLoss.nonEmpty && isShaped && spec.outputShape.size > 1)
    val prediction = nonEmptyValue(predictionCol).map(OutputColumn.predictionField(_, vectors))
    val reconstruction =
      if (isAutoencoder) nonEmptyValue(reconstructionCol).map(OutputColumn.vectorField(_, None))
      else None
    val error = nonEmptyValue(errorCol).map(RowErrors.field)
    Columns.appended(schema, prediction.toSeq ++ reconstruction ++ activationsField ++ error)
  }

  /** Trains a copy that has the inferred params, so that this estimator stays unchanged. */
  override def fit(dataset: Dataset[_]): M = {
    val complete: NeuralRegressor[E, M] = withInferredParams(dataset)
    complete.train(dataset).setParent(this)
  }

  override protected def train(dataset: Dataset[_]): M = {
    refuseBesideUserLoss(loss, huberDelta)
    val objective = objectiveFor(spec.outputShape, hasVectorLabel(dataset.schema))
    val solution = solve(dataset, objective, labelsOf(dataset.schema, objective))
    val fitted = copyValues(model(solution.learned, objective.predictsVectors))
    val residuals = fitted.residuals(trainingRows(dataset))
    fitted.training = new RegressionTrainingSummary(residuals, solution)
    fitted
  }

  /**
   * Creates a model with this estimator's params and these weights. There is no label to show the
   * prediction's type, so a single output becomes a number.
   */
  private[firesteel] final def modelOf(learned: NetworkWeights): M =
    copyValues(model(learned, predictsVectors = spec.outputShape.size > 1))

  /** This is true for an autoencoder too, whose label is its features. */
  private def hasVectorLabel(schema: StructType): Boolean = !labelColumn(schema).exists(_.isNumeric)
}

/** A trained regressor. Its prediction is a vector, unless its label was a number. */
abstract class NeuralRegressionModel[M <: NeuralRegressionModel[M]] private[firesteel] ()
    extends RegressionModel[Vector, M]
    with NeuralModel[M, RegressionTrainingSummary]
    with RowErrorSetters[M]
    with MLWritable {

  private[firesteel] def predictsVectors: Boolean

  /** For an autoencoder this sets `labelCol` too, since its label is its features. */
  override def setFeaturesCol(value: String): M = {
    if ($(labelCol).equalsIgnoreCase($(featuresCol))) set(labelCol, value)
    super.setFeaturesCol(value)
  }

  override def numFeatures: Int = featureCount
  def numOutputs: Int = scorer.spec.outputShape.size

  override def predict(features: Vector): Double = {
    require(numOutputs == 1, s"The model has $numOutputs outputs. Use predictVector.")
    predictVector(features)(0)
  }

  def predictVector(features: Vector): Vector = Vectors.dense(output(scorer, features))

  override def transformSchema(schema: StructType): StructType = {
    val ofLabel = labelForErrors(schema).map(_ => RowErrors.field($(errorCol)))
    Columns.appended(scoredSchema(schema), ofLabel.toSeq)
  }

  /**
   * If `errorCol` needs a label, it is computed from the prediction column. That column is then
   * added even if `predictionCol` is empty, and is dropped again afterwards.
   */
  override def transform(dataset: Dataset[_]): DataFrame =
    labelForErrors(dataset.schema).fold(scored(dataset)) { label =>
      transformSchema(dataset.schema)
      val complete: NeuralRegressionModel[M] = copy(namesForUnnamed(predictionCol))
      val rows = complete.scored(dataset)
      val prediction = Columns.find(rows.schema, complete.getPredictionCol, "predictionCol")
      val errors = RowErrors.ofLabel(prediction.column, label, chosenLoss, labelSize, skips)
      val withErrors = rows.withColumn($(errorCol), errors)
      if (nonEmptyValue(predictionCol).isEmpty) withErrors.drop(complete.getPredictionCol)
      else withErrors
    }

  def summary: RegressionTrainingSummary = trainingSummary

  def evaluate(dataset: Dataset[_]): RegressionSummary = new RegressionSummary(residuals(dataset))

  override def write: MLWriter = writer(Map(NeuralRegressionModel.VectorFlag -> predictsVectors))

  private[firesteel] final override def predictions: Seq[OutputColumn] = {
    val prediction = nonEmptyValue(predictionCol).toSeq.map { name =>
      OutputColumn.plain(OutputColumn.predictionField(name, predictsVectors, Some(numOutputs)))
    }
    def ofFeatures: Preparation = preparation(scorer.spec.graph.inputs.head)
    if (!isAutoencoder) prediction
    else prediction ++ nonEmptyValue(reconstructionCol).map(RowErrors.reconstruction(_, ofFeatures))
  }

  private[firesteel] final override def afterActivations: Seq[OutputColumn] =
    if (isAutoencoder)
      nonEmptyValue(errorCol).toSeq.map(RowErrors.ofFeatures(_, chosenLoss, numOutputs))
    else Nil

  /** The number of values that the loss expects in one row's label. */
  private def labelSize: Int = chosenLoss.targetShape(scorer.spec.outputShape).size

  /**
   * The label column, if `errorCol` needs one. An autoencoder's error comes from the scoring
   * operator instead.
   */
  private def labelForErrors(schema: StructType): Option[ResolvedColumn] =
    if (isAutoencoder || nonEmptyValue(errorCol).isEmpty) None
    else {
      requireRowOutput("errorCol")
      Some(Regression.checked(Columns.find(schema, $(labelCol), "labelCol, which errorCol needs,")))
    }

  /**
   * Sets up the predictions and labels from which a summary computes its metrics. No job runs yet.
   * The rows count equally if `dataset` lacks the weight column.
   */
  private[firesteel] final def residuals(dataset: Dataset[_]): Residuals = {
    requireRowOutput("evaluate")
    val complete = copy(namesForUnnamed(predictionCol))
    if (!nonEmptyValue(weightCol).forall(Columns.exists(dataset.schema, _)))
      complete.clear(weightCol)
    val objective = objectiveFor(scorer.spec.outputShape, predictsVectors)
    val rows = complete.examples(dataset.schema, labelsOf(dataset.schema, objective))
    new Residuals(complete.transform(dataset), complete.getPredictionCol, $(labelCol), rows)
  }
}

private[firesteel] object NeuralRegressionModel {

  /** The field of a saved model's metadata that says whether its predictions are vectors. */
  val VectorFlag: String = "predictsVectors"
}
