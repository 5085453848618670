package firesteel.ml

import org.apache.spark.ml.linalg.Vector
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.types.StructType

import firesteel.Messages
import firesteel.data.{IdCheck, InputSources}
import firesteel.ml.params.ScoringSetters
import firesteel.ml.scoring.{OutputColumn, Scorer}
import firesteel.nn.OutputSteps
import firesteel.nn.plan.Plan

/**
 * The base of the models that a [[NeuralEstimator]] fits. Their params describe the whole network.
 * A step here is one position of a sequence, such as a token.
 *
 * @tparam M the model's own class
 * @tparam S the class of its training summary
 */
private[firesteel] trait NeuralModel[M, S >: Null] extends FittedModel[M, S]
    with ScoringSetters[M] {

  // These three overrides are for Py4J, which finds the methods of a class's direct traits, but not
  // those of the traits' parents.
  override def hasSummary: Boolean = super.hasSummary
  override def describe: String = super.describe
  override def saveWeights(path: String): Unit = super.saveWeights(path)

  /**
   * The output columns that are computed from the network's output, without those whose name is
   * empty.
   */
  private[firesteel] def predictions: Seq[OutputColumn]

  /** Output columns that come after the column of `outputLayer`. */
  private[firesteel] def afterActivations: Seq[OutputColumn] = Nil

  /** The number of features in all inputs together. A variable-length list of ids counts as one. */
  private[firesteel] final def featureCount: Int = scorer.spec.graph.inputs.map(_.shape.size).sum

  /** The network's output for one row of its only input. */
  private[firesteel] final def output(rowScorer: Scorer, features: Vector): Array[Double] = {
    require(!rowScorer.givesSteps, "The model gives an output for each step. Use predictSteps.")
    allOutputs(rowScorer, features)
  }

  /** The output at each step of one row, for a network that gives a sequence. */
  private[firesteel] final def stepOutputs(features: Vector): Array[Array[Double]] = {
    val rowScorer = scorer
    require(
      rowScorer.givesSteps,
      "The model gives one output for a row, and no steps. Use predict.")
    allOutputs(rowScorer, features).grouped(rowScorer.spec.outputShape.size).toArray
  }

  private[firesteel] final def requireRowOutput(feature: String): Unit =
    require(
      !scorer.givesSteps,
      s"$feature needs one output for each row, but the model gives one for each step.")

  /** Checks one row and scores it. The steps of a sequence come end to end in the result. */
  private def allOutputs(rowScorer: Scorer, features: Vector): Array[Double] = {
    val graph = rowScorer.spec.graph
    require(
      graph.inputs.length == 1,
      s"The model has the inputs ${Messages.listed(graph.inputs.map(_.name))}. Use transform.")
    val input = graph.inputs.head
    val check: Vector => Vector =
      if (input.isIds) IdCheck.of(graph, input)(_) else preparation(input)(_)
    rowScorer.score(Array(check(features)))
  }

  /** The output columns. One that reads a sequence becomes an array with a value for each step. */
  private[firesteel] final override def added: Seq[OutputColumn] = {
    val graph = scorer.spec.graph
    val activations = activationsVector.map(OutputColumn.plain(_, $(outputLayer)))
    (predictions ++ activations ++ afterActivations).map { column =>
      if (!column.layers.exists(OutputSteps.isSequence(graph, _))) column
      else {
        require(
          column.second.isEmpty,
          "An autoencoder's errorCol needs rows that are no sequences.")
        column.forEachStep(graph.shapeOf(graph.outputsOf(column.layer).head).size, chosenPrecision)
      }
    }
  }

  private[firesteel] final override def checkColumns(schema: StructType, plan: Plan): Unit =
    inputColumns(schema, plan)

  private[firesteel] final override def sourcesIn(dataset: Dataset[_], plan: Plan): InputSources =
    inputSources(dataset.schema, plan)
}
