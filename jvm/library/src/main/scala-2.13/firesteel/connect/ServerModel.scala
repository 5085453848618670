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

import firesteel.Json
import firesteel.data.Columns
import firesteel.ml._
import firesteel.ml.params.StageParams

/**
 * A Firesteel model in the Spark Connect server, which answers its client's requests. All of the
 * client's copies of the model share this instance, so each request lists the params in which that
 * copy differs.
 *
 * @param facts the model's params when it was created, and the history of its fit, as JSON
 */
private[connect] final class ServerModel private (val model: Transformer, val facts: ObjectNode) {

  // Both are cached: a new copy of the model would broadcast its weights again, and a new summary
  // would score the rows again.
  private val copies = new LruCache[JsonNode, Transformer](4)
  private val summaries = new LruCache[String, AnyRef](16)

  /**
   * Carries out a request. Its `changes` are the params in which the client's copy differs, and
   * `dataset` has the rows that the client sent with it.
   */
  def answer(request: Request, dataset: Dataset[_]): Any = {
    val changes = request("changes")
    val configured = copies(changes)(Stages.withParams(model.copy(ParamMap.empty), changes))
    request.action match {
      case "facts" => facts
      case "call" => AllowedMethods.ofModels.call(configured, request, dataset)
      case "save" => Stages.save(dataset.sparkSession, configured, request)
      // The client has the rest of an embedder's summary, from the record of its fit.
      case "summary"
          if model.isInstanceOf[TextEmbedder] && request.text("method") == "predictions" =>
        configured.transform(dataset)
      case "summary" =>
        AllowedMethods.ofSummaries.call(summary(configured, request, dataset), request, dataset)
      case "graph" => PythonApi.graph(configured)
      case "safetensors" =>
        val bytes = new ByteArrayOutputStream
        configured.asInstanceOf[FittedModel[_, _]].scorer.write(bytes)
        bytes.toByteArray
      case "toSpark" =>
        SparkModelProxy.describe(
          configured.asInstanceOf[MultilayerPerceptronClassificationModel].toSpark)
      case _ => request.refuse()
    }
  }

  /** Offloads the model to a folder on the server's own disk, for Spark's model cache. */
  def save(spark: SparkSession, folder: File): Unit = {
    model.asInstanceOf[MLWritable].write.session(spark).save(ServerModel.modelIn(folder))
    Json.pythonWriter.writeValue(ServerModel.factsIn(folder), facts)
  }

  /**
   * The summary that the client knows by a random id. The client sends its rows with each request,
   * so a summary can be rebuilt even after Spark has offloaded the model to disk.
   */
  private def summary(configured: Transformer, request: Request, dataset: Dataset[_]): AnyRef =
    summaries(request.text("summary")) {
      val rows = if (request("training").asBoolean) trainingRows(configured, dataset) else dataset
      AllowedMethods.returningSummaries.call(configured, "evaluate", Nil, rows).asInstanceOf[AnyRef]
    }

  /** The rows that are not flagged for validation, which a training summary covers. */
  private def trainingRows(configured: Transformer, dataset: Dataset[_]): Dataset[_] = {
    val params = configured.asInstanceOf[StageParams]
    params.nonEmptyValue(params.validationIndicatorCol) match {
      case None => dataset
      case Some(name) =>
        dataset.filter(not(Columns.find(dataset.schema, name, "validationIndicatorCol").column))
    }
  }
}

private[connect] object ServerModel {
  def apply(model: Transformer): ServerModel = new ServerModel(model, Stages.describe(model))

  /** Reads a model that `save` has offloaded. */
  def load(spark: SparkSession, folder: File): ServerModel = {
    val facts = Json.pythonReader.readValue(factsIn(folder), classOf[ObjectNode])
    val saved = Stages.load(spark, facts.get("class").asText, modelIn(folder))
    // Saving drops numThreads and engine, so the params are restored from the JSON instead.
    new ServerModel(Stages.withParams(saved.asInstanceOf[Transformer], facts), facts)
  }

  /** The path includes the `file:` scheme, since the server's default file system may be another. */
  private def modelIn(folder: File): String = new Path(new File(folder, "model").toURI).toString
  private def factsIn(folder: File): File = new File(folder, "facts.json")
}

/** A small cache that evicts the least recently used key. */
private final class LruCache[K, V](maxSize: Int) {
  private val values = mutable.LinkedHashMap.empty[K, V]

  def apply(key: K)(make: => V): V = synchronized {
    val value = values.remove(key).getOrElse(make)
    values(key) = value
    if (values.size > maxSize) values -= values.head._1
    value
  }
}
