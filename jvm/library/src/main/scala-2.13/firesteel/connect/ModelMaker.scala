package firesteel.connect

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.{Estimator, Transformer}
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.connect.service.FiresteelPlanCache
import org.apache.spark.sql.types.StructType

import firesteel.ml.MultilayerPerceptronClassificationModel

/** Answers the requests that make a model, since the server keeps what any `fit` gives. */
private[connect] final class ModelMaker(override val uid: String)
    extends Estimator[ServedModel]
    with HasRequest {

  /** For Java's service loader. */
  def this() = this("")

  override def fit(dataset: Dataset[_]): ServedModel = {
    val asked = request
    // The plans that the server has cached would keep the weights of the models that were dropped.
    if (asked("droppedIn").isTextual) {
      FiresteelPlanCache.clear(dataset.sparkSession, asked.text("droppedIn"))
    }
    ServedModel(asked.action match {
      case "fit" => WatchedFit.run(asked.text("fit"), Stages.make(asked("stage")), dataset)
      case _ => KeptModel(withoutFit(asked, dataset).asInstanceOf[Transformer])
    })
  }

  private def withoutFit(asked: Request, dataset: Dataset[_]): Any = asked.action match {
    case "load" => Stages.load(dataset.sparkSession, asked.text("kind"), asked.text("path"))
    case "pretrained" => Stages.pretrained(asked.text("kind"), asked.text("name"))
    case "call" => Methods.ofEstimators.call(Stages.make(asked("stage")), asked, dataset)
    case "fromSpark" =>
      MultilayerPerceptronClassificationModel.fromSpark(SparkModelMaker.model(asked("stage")))
    case _ => asked.refuse()
  }

  override def transformSchema(schema: StructType): StructType = schema
  override def copy(extra: ParamMap): ModelMaker = defaultCopy(extra)
}
