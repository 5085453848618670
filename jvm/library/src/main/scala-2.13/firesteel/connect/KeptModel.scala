package firesteel.connect

import java.io.{ByteArrayOutputStream, File}

import scala.collection.mutable

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.ObjectNode
import org.apache.hadoop.fs.Path
import org.apache.spark.ml.Transformer
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.MLWritable
import org.apache.spark.sql.functions.not
import org.apache.spark.sql.{Dataset, SparkSession}

import firesteel.data.Columns
import firesteel.ml._
import firesteel.ml.params.StageParams

/**
 * A model on the server. Its client's copies share it, and each request has the params in which a
 * copy differs from it.
 *
 * @param facts its params as they were when it was made, and the record of any fit
 */
private[connect] final class KeptModel private (val model: Transformer, val facts: ObjectNode) {

  // A copy for each request would broadcast the weights again, and a summary would score again.
  private val copies = new Latest[JsonNode, Transformer](4)
  private val summaries = new Latest[String, AnyRef](16)

  def answer(request: Request, dataset: Dataset[_]): Any = {
    val changes = request("changes")
    val own = copies(changes)(Stages.withParams(model.copy(ParamMap.empty), changes))
    request.action match {
      case "facts" => facts
      case "call" => Methods.ofModels.call(own, request, dataset)
      case "save" => Stages.save(dataset.sparkSession, own, request)
      case "summary" => Methods.ofSummaries.call(summary(own, request, dataset), request, dataset)
      case "graph" => PythonApi.graph(own)
      case "safetensors" =>
        val bytes = new ByteArrayOutputStream
        own.asInstanceOf[Predicting[_, _]].scorer.write(bytes)
        bytes.toByteArray
      case "toSpark" =>
        SparkModelMaker.describe(own.asInstanceOf[MultilayerPerceptronClassificationModel].toSpark)
      case _ => request.refuse()
    }
  }

  def save(spark: SparkSession, folder: File): Unit = {
    model.asInstanceOf[MLWritable].write.session(spark).save(KeptModel.modelIn(folder))
    Request.json.writeValue(KeptModel.factsIn(folder), facts)
  }

  /** The client sends its rows with each request, so a summary outlives the model's offloading. */
  private def summary(own: Transformer, request: Request, dataset: Dataset[_]): AnyRef =
    summaries(request.text("summary")) {
      val rows = if (request("training").asBoolean) trainingRows(own, dataset) else dataset
      Methods.ofSummarising.call(own, "evaluate", Nil, rows).asInstanceOf[AnyRef]
    }

  private def trainingRows(own: Transformer, dataset: Dataset[_]): Dataset[_] = {
    val params = own.asInstanceOf[StageParams]
    params.filled(params.validationIndicatorCol) match {
      case None => dataset
      case Some(name) =>
        dataset.filter(not(Columns.find(dataset.schema, name, "validationIndicatorCol").column))
    }
  }
}

private[connect] object KeptModel {
  def apply(model: Transformer): KeptModel = new KeptModel(model, Stages.describe(model))

  def load(spark: SparkSession, folder: File): KeptModel = {
    val facts = Request.json.readTree(factsIn(folder)).asInstanceOf[ObjectNode]
    val saved = Stages.load(spark, facts.get("class").asText, modelIn(folder))
    // A saved model lacks the params that describe a run.
    new KeptModel(Stages.withParams(saved.asInstanceOf[Transformer], facts), facts)
  }

  // With its scheme, since the default file system may be another.
  private def modelIn(folder: File): String = new Path(new File(folder, "model").toURI).toString
  private def factsIn(folder: File): File = new File(folder, "facts.json")
}

/** The values of the keys that were asked for last. */
private final class Latest[K, V](capacity: Int) {
  private val values = mutable.LinkedHashMap.empty[K, V]

  def apply(key: K)(make: => V): V = synchronized {
    val value = values.remove(key).getOrElse(make)
    values(key) = value
    if (values.size > capacity) values -= values.head._1
    value
  }
}
