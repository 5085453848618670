package firesteel.connect

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.ml.Estimator
import org.apache.spark.ml.classification.{FiresteelShim, MultilayerPerceptronClassificationModel}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.types.StructType

/**
 * The Spark Connect proxy stage (see [[HasRequest]]) behind `toSpark`. It puts a perceptron of
 * Spark's own class into the server's cache.
 */
private[connect] final class SparkModelProxy(override val uid: String)
    extends Estimator[MultilayerPerceptronClassificationModel]
    with HasRequest {

  /** Java's service loader needs a constructor without arguments. */
  def this() = this("")

  override def fit(dataset: Dataset[_]): MultilayerPerceptronClassificationModel =
    SparkModelProxy.model(parsedRequest("stage"))

  override def transformSchema(schema: StructType): StructType = schema
  override def copy(extra: ParamMap): SparkModelProxy = defaultCopy(extra)
}

private[connect] object SparkModelProxy {

  /** The JSON of `Stages.describe` with the weights added, from which `model` rebuilds it. */
  def describe(model: MultilayerPerceptronClassificationModel): JsonNode = {
    val described = Stages.describe(model)
    described.putObject("weights").putPOJO("values", model.weights.toArray)
    described
  }

  def model(described: JsonNode): MultilayerPerceptronClassificationModel = {
    val weights = AllowedMethods.vector(described.get("weights"))
    Stages.withParams(FiresteelShim.model(described.path("uid").asText, weights), described)
  }
}
