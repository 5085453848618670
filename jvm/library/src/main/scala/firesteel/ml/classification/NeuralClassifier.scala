package firesteel.ml

import org.apache.spark.ml.classification.{
  MultilayerPerceptronClassificationSummary,
  ProbabilisticClassificationModel,
  ProbabilisticClassifier
}
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{MLWritable, MLWriter}
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.{DataFrame, Dataset}

import firesteel.data.{Columns, ResolvedColumn}
import firesteel.ml.params.{ClassificationParams, ClassificationSetters}
import firesteel.ml.scoring.OutputColumn
import firesteel.nn.io.NetworkWeights
import firesteel.objective.{Classification, CustomObjective, Objective}

/**
 * The base class of [[MultilayerPerceptronClassifier]] and [[NetworkClassifier]]. It trains a
 * network that ends in logits.
 */
abstract class NeuralClassifier[
    E <: NeuralClassifier[E, M],
    M <: NeuralClassificationModel[M]] private[firesteel] ()
    extends ProbabilisticClassifier[Vector, E, M]
    with NeuralEstimator[E]
    with ClassificationSetters[E] {

  private[firesteel] def model(learned: NetworkWeights): M

  override def copy(extra: ParamMap): E = copied(extra).asStage

  override def transformSchema(schema: StructType): StructType = {
    checkInputs(schema)
    val several = Classification.hasSeveralLabels($(loss), labelColumn(schema))
    val scores = Seq(rawPredictionCol, probabilityCol).flatMap(nonEmptyValue)
    val prediction = nonEmptyValue(predictionCol).map(OutputColumn.predictionField(_, several))
    val added = scores.map(OutputColumn.vectorField(_, None)) ++ prediction ++ activationsField
    Columns.appended(schema, added)
  }

  override def fit(dataset: Dataset[_]): M = {
    val complete: NeuralClassifier[E, M] = withInferredParams(dataset)
    complete.train(dataset).setParent(this)
  }

  override protected def train(dataset: Dataset[_]): M = {
    refuseBesideUserLoss(labelSmoothing, classWeights)
    val builtIn = checkedObjective
    val objective =
      userLoss.fold[Objective](builtIn)(new CustomObjective(builtIn, _, spec.outputShape))
    val solution = solve(dataset, objective, Some(objective.labels(labelColumn(dataset.schema))))
    val fitted = modelOf(solution.learned)
    val scored = fitted.classified(trainingRows(dataset))
    fitted.training = new ClassificationTrainingSummary(scored, solution)
    fitted
  }

  /** Creates a model with this estimator's params and these weights. */
  private[firesteel] final def modelOf(learned: NetworkWeights): M = {
    checkedObjective
    copyValues(model(learned))
  }

  private def labelColumn(schema: StructType): ResolvedColumn =
    Columns.find(schema, $(labelCol), "labelCol")

  /** The built-in objective, after checking that the network and `thresholds` suit it. */
  private def checkedObjective: Classification = {
    val network = spec
    val last = network.plan.nodes.lastOption.map(_.operator.kind)
    val applied = if ($(loss) == Classification.CrossEntropy) "Softmax" else "Sigmoid"
    require(
      !last.contains("Softmax") && !last.contains(applied),
      s"A classifier's network ends in logits, and the loss applies the ${applied.toLowerCase}. " +
        s"Leave the last ${last.get} out.")
    val objective = objectiveFor(network.outputShape)
    get(thresholds).foreach(objective.checkThresholds)
    objective
  }
}

/** A trained classifier. Any number of threads may score with it. */
abstract class NeuralClassificationModel[M <: NeuralClassificationModel[M]] private[firesteel] ()
    extends ProbabilisticClassificationModel[Vector, M]
    with NeuralModel[M, ClassificationTrainingSummary]
    with ClassificationParams
    with MLWritable {

  override def numFeatures: Int = featureCount

  /** The number of classes, or of labels in multi-label classification. */
  override def numClasses: Int = objective.classes

  /** The class with the highest logit. As in Spark, only `transform` applies `thresholds`. */
  override def predict(features: Vector): Double =
    fromLogits(features) { (classification, logits) =>
      require(
        !classification.predictsVectors,
        s"The model has ${classification.classes} labels. Use predictProbability.")
      classification.decide(logits, None)(0)
    }

  override def predictRaw(features: Vector): Vector =
    Vectors.dense(fromLogits(features)(_.raw(_)))

  override def predictProbability(features: Vector): Vector =
    Vectors.dense(fromLogits(features)(_.probabilities(_)))

  override protected def raw2probabilityInPlace(raw: Vector): Vector =
    Vectors.dense(objective.probabilitiesInPlace(raw.toArray))

  override def transformSchema(schema: StructType): StructType = scoredSchema(schema)
  override def transform(dataset: Dataset[_]): DataFrame = scored(dataset)

  def summary: ClassificationTrainingSummary = trainingSummary

  def evaluate(dataset: Dataset[_]): MultilayerPerceptronClassificationSummary =
    classified(dataset).summary

  override def write: MLWriter = writer()

  private[firesteel] final override def predictions: Seq[OutputColumn] = {
    val classification = objective
    get(thresholds).foreach(classification.checkThresholds)
    val raw = nonEmptyValue(rawPredictionCol).map(OutputColumn.rawScores(_, classification))
    val probability =
      nonEmptyValue(probabilityCol).map(OutputColumn.probabilities(_, classification))
    val prediction =
      nonEmptyValue(predictionCol).map(OutputColumn.decisions(_, classification, get(thresholds)))
    Seq(raw, probability, prediction).flatten
  }

  /** Scores labelled rows for a summary. */
  private[firesteel] final def classified(dataset: Dataset[_]): ClassifiedRows = {
    requireRowOutput("evaluate")
    val complete = copy(namesForUnnamed(probabilityCol, predictionCol))
    val weight = nonEmptyValue(weightCol).filter(Columns.exists(dataset.schema, _))
    ClassifiedRows(
      complete.transform(dataset),
      complete.getPredictionCol,
      $(labelCol),
      weight,
      skips)
  }

  /**
   * Runs the network on one row. Getting the scorer takes a lock and compares the params, so that
   * is done only once.
   */
  private def fromLogits[A](features: Vector)(use: (Classification, Array[Double]) => A): A = {
    val rowScorer = scorer
    use(objectiveFor(rowScorer.spec.outputShape), output(rowScorer, features))
  }

  private def objective: Classification = objectiveFor(scorer.spec.outputShape)
}
