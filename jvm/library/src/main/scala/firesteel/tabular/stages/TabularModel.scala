package firesteel.ml

import java.nio.charset.StandardCharsets.UTF_8
import java.util.Arrays

import org.apache.spark.ml.Model
import org.apache.spark.ml.util.{MLWritable, MLWriter}
import org.apache.spark.sql.functions.{asc, desc}
import org.apache.spark.sql.types.{DoubleType, StringType, StructType}
import org.apache.spark.sql.{DataFrame, Dataset, Row}

import firesteel.data.{Examples, InputSources}
import firesteel.ml.persistence.SavedStage
import firesteel.nn.Precision
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.Plan
import firesteel.tabular._
import firesteel.tabular.stages.TabularParams
import firesteel.task.NetworkSpec
import firesteel.train.TrainingResult

/**
 * The base of the models that score raw tables. It finds its input columns by name. Any number of
 * threads may score with one model.
 *
 * @param layout how the model encodes columns, what its label is, and the sizes of its network
 */
abstract class TabularModel[M <: TabularModel[M]] private[firesteel] (
    private[firesteel] val layout: TableLayout)
    extends Model[M]
    with FittedModel[M, TrainingRecord]
    with TabularParams
    with MLWritable {

  def setPredictionCol(value: String): M = withParam(predictionCol, value)

  override def transformSchema(schema: StructType): StructType = scoredSchema(schema)
  override def transform(dataset: Dataset[_]): DataFrame = scored(dataset)

  override def write: MLWriter =
    writer(attachments = Map(LayoutJson.FileName -> layoutJson.getBytes(UTF_8)))

  /** The permutation importances of the input columns, measured on up to 10,000 rows. */
  def featureImportances(dataset: Dataset[_]): DataFrame = featureImportances(dataset, 10000)

  /**
   * Returns a row for each input `column`, the most important first. Its `importance` is by how
   * much the mean log loss or squared error grows when the column's values are shuffled among up to
   * `maxRows` random rows. `standardError` is the standard error of that growth.
   */
  def featureImportances(dataset: Dataset[_], maxRows: Int): DataFrame = {
    require(maxRows > 1, s"maxRows must be 2 or more, but got $maxRows.")
    val network = scorer.spec
    val labels = layout.target.source(labelColumn(dataset))
    val context = dataset.sparkSession.sparkContext
    val inputs =
      layout.encoding.sources(context, dataset.schema, network.plan.inputs, Precision.Double)
    val rows = new Examples(inputs, Some(labels), weightIn(dataset), skips)
    val byName = new Importances(network, learned, goalOf(layout.target))
      .of(layout.encoding, dataset, rows, maxRows, $(seed))
    val all = layout.inputCols.map { name =>
      val found = byName.getOrElse(name, Importance(0, 0))
      Row(name, found.mean, found.standardError)
    }
    val schema = new StructType()
      .add("column", StringType)
      .add("importance", DoubleType)
      .add("standardError", DoubleType)
    val frame = dataset.sparkSession.createDataFrame(Arrays.asList(all: _*), schema)
    frame.orderBy(desc("importance"), asc("column"))
  }

  /** The layout as the model saves it, which Python's export to ONNX reads too. */
  private[firesteel] def layoutJson: String = LayoutJson.encode(layout)

  /** Stores the training summary of the fit that made this model. */
  private[firesteel] def record(rows: Dataset[_], solution: TrainingResult): Unit

  private[firesteel] final override def spec: NetworkSpec =
    specOf(
      layout.module(goalOf(layout.target).outputs, averaged = true),
      layout.shapes(averaged = true))

  private[firesteel] final override def checkColumns(schema: StructType, plan: Plan): Unit =
    layout.encoding.find(schema)

  private[firesteel] final override def sourcesIn(dataset: Dataset[_], plan: Plan): InputSources = {
    val context = dataset.sparkSession.sparkContext
    layout.encoding.sources(
      context,
      dataset.schema,
      plan.inputs,
      scorer.spec.precision,
      countsUnseen = true)
  }
}

private[firesteel] object TabularModel {

  /**
   * Loads a saved model. `make` builds one without params. It is called twice, because the weights
   * can be read only once the params have given the network's shape.
   */
  def load[M <: TabularModel[M]](saved: SavedStage)(make: (TableLayout, NetworkWeights) => M): M = {
    val layout = saved.attachment(LayoutJson.FileName)(LayoutJson.decode)
    val described: TabularModel[M] = saved.restoreParams(make(layout, null))
    saved.restoreParams(make(layout, saved.weights(described.spec.graph)))
  }
}
