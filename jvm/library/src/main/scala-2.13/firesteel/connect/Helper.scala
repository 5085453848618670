package firesteel.connect

import org.apache.spark.ml.Transformer
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.{DataFrame, Dataset}

import firesteel.ml.PythonApi

/** Answers the requests that need no model, and make none. */
private[connect] final class Helper(override val uid: String) extends Transformer with HasRequest {

  /** For Java's service loader. */
  def this() = this("")

  override def transform(dataset: Dataset[_]): DataFrame = {
    val spark = dataset.sparkSession
    val asked = request
    val answer = asked.action match {
      case "call" => Methods.ofPythonApi.call(PythonApi, asked, dataset)
      case "params" => Stages.describe(Stages.make(asked("stage")))
      case "load" => Stages.describe(Stages.load(spark, asked.text("kind"), asked.text("path")))
      case "save" => Stages.save(spark, Stages.make(asked("stage")), asked)
      case "progress" => WatchedFit.progress(asked.text("fit"), asked("heard").asInt)
      case _ => asked.refuse()
    }
    Reply(spark, answer)
  }

  override def transformSchema(schema: StructType): StructType = schema
  override def copy(extra: ParamMap): Helper = defaultCopy(extra)
}
