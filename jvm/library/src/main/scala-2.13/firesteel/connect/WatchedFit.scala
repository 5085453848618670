package firesteel.connect

import scala.collection.concurrent.TrieMap

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.ObjectNode
import org.apache.spark.ml.{Estimator, PipelineStage, Transformer}
import org.apache.spark.sql.Dataset

import firesteel.ml._

/** How far a fit is. Its client asks with other requests, while the one for the fit waits. */
private[connect] final class WatchedFit private extends TrainingListener {
  @volatile
  private var epochs: Double = 0.0
  @volatile
  private var total: Int = 0
  @volatile
  private var reports: Vector[EpochReport] = Vector.empty

  override def onEpoch(report: EpochReport): Unit = reports :+= report
  private[firesteel] override def onStart(maxIter: Int): Unit = total = maxIter
  private[firesteel] override def onProgress(reached: Double): Unit = epochs = reached

  private def since(heard: Int): ObjectNode = {
    val all = Request.json.createObjectNode().put("epochs", epochs).put("total", total)
    val listed = all.putArray("reports")
    for (report <- reports.drop(heard)) {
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

private[connect] object WatchedFit {
  private val running = TrieMap.empty[String, WatchedFit]

  /** `id` is random, and the client's choice. */
  def run(id: String, estimator: PipelineStage, dataset: Dataset[_]): KeptModel = {
    // Spark reads the results of tasks without the artifacts of their session.
    val ofServer = dataset.sparkSession.sharedState.jarClassLoader
    require(
      ofServer.getResource("firesteel/bridge/Build.class") != null,
      "To fit, the server needs Firesteel's jar from its start, not from addArtifact. Use --jars.")
    val watched = new WatchedFit
    estimator.asInstanceOf[Solving[_]].addListener(watched)
    running(id) = watched
    val model =
      try estimator.asInstanceOf[Estimator[_]].fit(dataset).asInstanceOf[Transformer]
      finally running -= id
    val kept = KeptModel(model)
    kept.facts.replace("progress", watched.since(0))
    val fitted = model.asInstanceOf[Predicting[_, TrainingRecord]]
    if (fitted.hasSummary) kept.facts.replace("record", record(fitted.training))
    kept
  }

  /** Null before the fit starts, and after it ends. */
  def progress(id: String, heard: Int): JsonNode = running.get(id).map(_.since(heard)).orNull

  /** All that a training summary has beyond `evaluate`. */
  private def record(summary: TrainingRecord): JsonNode = {
    val history = summary.history
    val all = Request.json
      .createObjectNode()
      .put("bestEpoch", summary.bestEpoch)
      .put("skippedRows", summary.skippedRows)
      .put("numWorkers", summary.numWorkers)
      .put("stepsPerRound", summary.stepsPerRound)
      .put("totalIterations", summary.solution.epochs.length)
      .putPOJO("objectiveHistory", TrainingRecord.objectiveHistory(summary.solution))
    val rows = history.collect().map(_.toSeq.toArray)
    all.putObject("history").put("schema", history.schema.json).putPOJO("rows", rows)
    all
  }
}
