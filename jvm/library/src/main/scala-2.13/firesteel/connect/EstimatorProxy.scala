package firesteel.connect

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.{Estimator, Transformer}
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.connect.service.FiresteelPlanCache
import org.apache.spark.sql.types.StructType

import firesteel.ml.MultilayerPerceptronClassificationModel

/**
 * The Spark Connect proxy stage (see [[HasRequest]]) for every request that creates a model: `fit`,
 * `load`, `pretrained`, `toModel` and `fromSpark`. It is an `Estimator` because the server caches
 * whatever a `fit` returns.
 */
private[connect] final class EstimatorProxy(override val uid: String)
    extends Estimator[ModelProxy]
    with HasRequest {

  /** Java's service loader needs a constructor without arguments. */
  def this() = this("")

  override def fit(dataset: Dataset[_]): ModelProxy = {
    val request = parsedRequest
    // The client sends `droppedIn`, its session's id, after it has deleted models. The server's
    // cached query plans would keep their weights alive.
    if (request("droppedIn").isTextual) {
      FiresteelPlanCache.clear(dataset.sparkSession, request.text("droppedIn"))
    }
    ModelProxy(request.action match {
      case "fit" => FitProgress.run(request.text("fit"), Stages.make(request("stage")), dataset)
      case _ => ServerModel(withoutFit(request, dataset).asInstanceOf[Transformer])
    })
  }

  /** Creates a model in a way that needs no training. The action `call` is `toModel`. */
  private def withoutFit(request: Request, dataset: Dataset[_]): Any = request.action match {
    case "load" => Stages.load(dataset.sparkSession, request.text("kind"), request.text("path"))
    case "pretrained" => Stages.pretrained(request.text("kind"), request.text("name"))
    case "call" => AllowedMethods.ofEstimators.call(Stages.make(request("stage")), request, dataset)
    case "fromSpark" =>
      MultilayerPerceptronClassificationModel.fromSpark(SparkModelProxy.model(request("stage")))
    case _ => request.refuse()
  }

  override def transformSchema(schema: StructType): StructType = schema
  override def copy(extra: ParamMap): EstimatorProxy = defaultCopy(extra)
}
