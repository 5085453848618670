package firesteel.connect

import org.apache.spark.ml.Transformer
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.{DataFrame, Dataset}

import firesteel.ml.PythonApi

/**
 * The Spark Connect proxy stage (see [[HasRequest]]) for requests that neither use nor create a
 * model: a stage's default params, ready-made networks such as ResNet, saving and loading
 * estimators, and the progress of a running fit.
 */
private[connect] final class UtilityProxy(override val uid: String) extends Transformer
    with HasRequest {

  /** Java's service loader needs a constructor without arguments. */
  def this() = this("")

  override def transform(dataset: Dataset[_]): DataFrame = {
    val spark = dataset.sparkSession
    val request = parsedRequest
    val answer = request.action match {
      case "call" => AllowedMethods.ofPythonApi.call(PythonApi, request, dataset)
      case "params" => Stages.describe(Stages.make(request("stage")))
      case "load" => Stages.describe(Stages.load(spark, request.text("kind"), request.text("path")))
      case "save" => Stages.save(spark, Stages.make(request("stage")), request)
      case "progress" => FitProgress.progress(request.text("fit"), request("reportsSeen").asInt)
      case _ => request.refuse()
    }
    Reply(spark, answer)
  }

  override def transformSchema(schema: StructType): StructType = schema
  override def copy(extra: ParamMap): UtilityProxy = defaultCopy(extra)
}
