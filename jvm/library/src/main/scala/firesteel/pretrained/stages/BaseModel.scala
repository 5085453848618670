package firesteel.pretrained.stages

import org.apache.spark.sql.SparkSession

import firesteel.nn.io.NetworkWeights
import firesteel.pretrained.families.Family
import firesteel.pretrained.files.ModelFolder
import firesteel.pretrained.{ModelSpec, PretrainedWeights}
import firesteel.task.NetworkSpec

/**
 * The published model that a fine-tuning starts from. Its small files are read at once, and its
 * weights only on demand, so a fit that is refused or resumed neither downloads nor reads them.
 */
private[firesteel] final class BaseModel[S <: ModelSpec](spark: SparkSession, name: String)(
    readSpec: ModelFolder => S) {
  private val folder: ModelFolder = PretrainedStage.open(spark, name)

  val modelSpec: S = readSpec(folder)

  /**
   * Reads the published weights of `network`, in its precision. A new head has zeros.
   *
   * @param extras the folder of each layer that `sentence-transformers` stores apart
   */
  def weights(network: NetworkSpec, extras: Map[String, String] = Map.empty): NetworkWeights = {
    val read =
      PretrainedWeights.read(folder, modelSpec.family, network.graph, Seq(Family.Backbone), extras)
    folder.confirm()
    read.in(network.precision)
  }
}
