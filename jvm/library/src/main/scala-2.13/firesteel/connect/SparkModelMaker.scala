package firesteel.connect

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.ml.Estimator
import org.apache.spark.ml.classification.{FiresteelShim, MultilayerPerceptronClassificationModel}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.types.StructType

/** Has the server keep a perceptron of Spark's own class, for `toSpark`. */
private[connect] final class SparkModelMaker(override val uid: String)
    extends Estimator[MultilayerPerceptronClassificationModel]
    with HasRequest {

  /** For Java's service loader. */
  def this() = this("")

  override def fit(dataset: Dataset[_]): MultilayerPerceptronClassificationModel =
    SparkModelMaker.model(request("stage"))

  override def transformSchema(schema: StructType): StructType = schema
  override def copy(extra: ParamMap): SparkModelMaker = defaultCopy(extra)
}

private[connect] object SparkModelMaker {
  def describe(model: MultilayerPerceptronClassificationModel): JsonNode = {
    val described = Stages.describe(model)
    described.putObject("weights").putPOJO("values", model.weights.toArray)
    described
  }

  def model(described: JsonNode): MultilayerPerceptronClassificationModel = {
    val weights = Methods.vector(described.get("weights"))
    Stages.withParams(FiresteelShim.model(described.path("uid").asText, weights), described)
  }
}
