package firesteel.connect

import scala.collection.concurrent.TrieMap

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.ObjectNode
import org.apache.spark.ml.{Estimator, PipelineStage, Transformer}
import org.apache.spark.sql.Dataset

import firesteel.Json
import firesteel.ml._

/**
 * The progress of a fit in the Spark Connect server. The client polls it with separate requests,
 * while the request for the fit itself is still waiting.
 */
private[connect] final class FitProgress private extends TrainingListener {

  /** The epochs finished so far, such as 2.25. */
  @volatile
  private var epochs: Double = 0.0

  /** The fit's `maxIter`, or 0 until that is known. */
  @volatile
  private var total: Int = 0
  @volatile
  private var reports: Vector[EpochReport] = Vector.empty

  override def onEpoch(report: EpochReport): Unit = reports :+= report
  private[firesteel] override def onStart(maxIter: Int): Unit = total = maxIter
  private[firesteel] override def onProgress(reached: Double): Unit = epochs = reached

  /** The progress as JSON, without the first `reportsSeen` reports, which the client has seen. */
  private def since(reportsSeen: Int): ObjectNode = {
    val all = Json.mapper.createObjectNode().put("epochs", epochs).put("total", total)
    val listed = all.putArray("reports")
    for (report <- reports.drop(reportsSeen)) {
      listed
        .addObject()
        .put("epoch", report.epoch)
        .put("loss", report.loss)
        .put("validationLoss", report.validationLoss)
        .put("validationMetric", report.validationMetric)
        .put("rowsPerSecond", report.rowsPerSecond)
        .put("secondsLeft", report.secondsLeft)
    }
    all
  }
}

private[connect] object FitProgress {
  private val running = TrieMap.empty[String, FitProgress]

  /** Runs a fit whose progress can be polled under `id`, a random name that the client chose. */
  def run(id: String, estimator: PipelineStage, dataset: Dataset[_]): ServerModel = {
    // Spark deserialises task results without the session's artifacts, so the jar must be on the
    // server's own class path.
    val serverClassLoader = dataset.sparkSession.sharedState.jarClassLoader
    require(
      serverClassLoader.getResource("firesteel/bridge/Build.class") != null,
      "To fit, the server needs Firesteel's jar from its start, not from addArtifact. Use --jars.")
    val watched = new FitProgress
    estimator.asInstanceOf[TrainingEstimator[_]].addListener(watched)
    running(id) = watched
    val model =
      try estimator.asInstanceOf[Estimator[_]].fit(dataset).asInstanceOf[Transformer]
      finally running -= id
    val serverModel = ServerModel(model)
    // The client fetches these with the model, since polling gives nothing once the fit has ended.
    serverModel.facts.replace("progress", watched.since(0))
    val summary: Option[TrainingRecord] = model match {
      case embedder: TextEmbedder => Option(embedder.training)
      case _ => Option(model.asInstanceOf[FittedModel[_, TrainingRecord]].training)
    }
    for (found <- summary) serverModel.facts.replace("record", record(found))
    serverModel
  }

  /**
   * The progress, with the reports after the first `reportsSeen`. It is null before the fit starts
   * and after it ends.
   */
  def progress(id: String, reportsSeen: Int): JsonNode =
    running.get(id).map(_.since(reportsSeen)).orNull

  /** The parts of a training summary that `evaluate` cannot compute again. */
  private def record(summary: TrainingRecord): JsonNode = {
    val history = summary.history
    val all = Json.mapper
      .createObjectNode()
      .put("bestEpoch", summary.bestEpoch)
      .put("skippedRows", summary.skippedRows)
      .put("numWorkers", summary.numWorkers)
      .put("stepsPerRound", summary.stepsPerRound)
      .put("totalIterations", summary.solution.epochs.length)
      .putPOJO("objectiveHistory", TrainingRecord.objectiveHistory(summary.solution))
    summary match {
      case ofEmbedder: EmbeddingTrainingSummary => all.put("stepSize", ofEmbedder.stepSize)
      case _ =>
    }
    val rows = history.collect().map(_.toSeq.toArray)
    all.putObject("history").put("schema", history.schema.json).putPOJO("rows", rows)
    all
  }
}
