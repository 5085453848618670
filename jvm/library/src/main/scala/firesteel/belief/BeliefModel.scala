package firesteel.ml

import java.util.Random

import org.apache.spark.ml.Model
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.util.{MLWritable, MLWriter}
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.{DataFrame, Dataset}

import firesteel.belief.{BeliefColumnSetters, MachineStack}
import firesteel.data.InputSources
import firesteel.ml.scoring.{OutputColumn, Scorer}
import firesteel.nn.Network
import firesteel.nn.plan.Plan
import firesteel.task.NetworkSpec

/**
 * One or more trained Boltzmann machines. `transform` adds the top machine's hidden probabilities
 * and its free energy.
 */
abstract class BeliefModel[M <: BeliefModel[M]] private[firesteel] ()
    extends Model[M]
    with FittedModel[M, Null]
    with BeliefColumnSetters[M]
    with MLWritable {

  def numFeatures: Int = $(visibleSize)
  def numOutputs: Int = hiddenLayers.last

  override def transformSchema(schema: StructType): StructType = scoredSchema(schema)
  override def transform(dataset: Dataset[_]): DataFrame = scored(dataset)
  override def write: MLWriter = writer()

  /** Maps a row up to the hidden probabilities and back down, and returns the visible units' means. */
  def reconstruct(features: Vector): Vector =
    run(MachineStack.Reconstruction, features, steps = 1, seed = 0L)

  /**
   * Generates a row: the visible units' means after `steps` steps of Gibbs sampling in the top
   * machine, from a random start.
   */
  def sample(steps: Int, seed: Long): Vector = {
    val random = new Random(seed)
    val start = Array.fill(numFeatures)(if (stack.gaussian) random.nextGaussian()
    else random.nextInt(2).toDouble)
    sampleFrom(Vectors.dense(start), steps, seed)
  }

  /** Like `sample`, but starts the Gibbs chain from this row. */
  def sampleFrom(features: Vector, steps: Int, seed: Long): Vector = {
    require(steps > 0, s"A sample needs steps above 0, but got $steps.")
    run(MachineStack.Sample, features, steps, seed)
  }

  private[firesteel] final override def spec: NetworkSpec = specOf(stack.scoring(), stack.shapes)
  private[firesteel] final override def added: Seq[OutputColumn] = outputColumns
  private[firesteel] final override def checkColumns(schema: StructType, plan: Plan): Unit =
    features(schema)

  private[firesteel] final override def sourcesIn(dataset: Dataset[_], plan: Plan): InputSources =
    sources(dataset.schema, plan, inTraining = false)

  /**
   * Computes one of the named outputs of `MachineStack` for one row, on a temporary network.
   * `steps` is the number of Gibbs sampling steps, which only a sample uses.
   */
  private def run(output: String, features: Vector, steps: Int, seed: Long): Vector = {
    val spec = scorer.spec.copy(module = stack.scoring(steps), emitted = Seq(output))
    val outputs = Scorer.checked(spec, Array(preparation(features))) { row =>
      val network = Network.started(spec.start())(_.loadValues(learned))
      try {
        network.reseed(seed)
        // The layers draw random numbers only in training mode.
        network.run(row, training = true).head.toDense
      } finally network.close()
    }
    Vectors.dense(outputs)
  }
}
