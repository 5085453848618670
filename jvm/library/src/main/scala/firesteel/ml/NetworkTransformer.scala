package firesteel.ml

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.MLWriter
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.{DataFrame, Dataset}
import org.slf4j.LoggerFactory

import firesteel.data.{Columns, InputSources}
import firesteel.ml.operator.AppendedColumns
import firesteel.ml.params.ComputeParams
import firesteel.ml.persistence.StageWriter
import firesteel.ml.scoring.{OutputColumn, Scorer}
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.Plan
import firesteel.task.NetworkSpec

/**
 * The base of every stage that has a trained network: it implements `transform`, `copy` and saving.
 * Any number of threads may score with one instance.
 */
private[firesteel] trait NetworkTransformer extends ComputeParams {

  /** Null until it is first used, and in a deserialised stage. */
  @transient
  private var cachedScorer: Scorer = _

  /**
   * Whether executors keep the weights in native memory between jobs, as they do for pretrained
   * models.
   */
  private[firesteel] def isResident: Boolean = false

  /** The trained weights. */
  private[firesteel] def learned: NetworkWeights

  /** The network, as the stage's present params describe it. */
  private[firesteel] def spec: NetworkSpec

  /** The columns that `transform` adds, without those whose name is empty. */
  private[firesteel] def added: Seq[OutputColumn]

  /** Throws if a column that `plan` reads is missing or has the wrong type. */
  private[firesteel] def checkColumns(schema: StructType, plan: Plan): Unit

  /** The readers of the columns that feed the inputs of `plan`. */
  private[firesteel] def sourcesIn(dataset: Dataset[_], plan: Plan): InputSources

  /** Implements `transformSchema`. */
  private[firesteel] final def scoredSchema(schema: StructType): StructType = {
    val columns = added
    checkColumns(schema, if (columns.isEmpty) spec.plan else scorer.specFor(columns).plan)
    Columns.appended(schema, columns.map(_.field))
  }

  /** Implements `transform`. */
  private[firesteel] final def scored(dataset: Dataset[_]): DataFrame =
    if (scoredSchema(dataset.schema).length > dataset.schema.length) {
      val columns = added
      val sources = sourcesIn(dataset, scorer.specFor(columns).plan)
      val job = scorer.job(dataset.sparkSession.sparkContext, sources, skips, columns)
      AppendedColumns(dataset, sources.columns, job, columns)
    } else {
      val log = LoggerFactory.getLogger("firesteel.ml")
      log.warn(s"$uid: transform adds nothing, because every output column's name is empty.")
      dataset.toDF()
    }

  /**
   * Saves the params and weights, but not the params that only describe a run, such as
   * `numThreads`. `flags` are further fields of the saved metadata, and `attachments` are further
   * files, each by name.
   */
  private[firesteel] final def writer(
      flags: Map[String, Boolean] = Map.empty,
      attachments: Map[String, Array[Byte]] = Map.empty): MLWriter = {
    val weights = matchingLearned
    val graph = spec.graph
    new StageWriter(this, savedJson, Some(weights.write(_, graph)), flags, attachments)
  }

  /** Copies the params to `other`. It must have the same weights, because it shares their broadcast. */
  private[firesteel] final def copiedTo[C <: NetworkTransformer](other: C, extra: ParamMap): C = {
    (other: NetworkTransformer).cachedScorer =
      if (isResident) scorer else synchronized(cachedScorer)
    copyValues(other, extra)
  }

  /** The scorer for the present params. It is rebuilt only when they change `spec`. */
  private[firesteel] final def scorer: Scorer = synchronized {
    val wanted = spec
    if (cachedScorer == null || cachedScorer.spec != wanted) {
      cachedScorer = new Scorer(wanted, matchingLearned, isResident)
    }
    cachedScorer
  }

  /** The weights, after checking that the params still describe the network that they belong to. */
  private def matchingLearned: NetworkWeights = {
    val graph = spec.graph
    def has: Long = (learned.weights +: learned.tables).map(_.length.toLong).sum
    def described: Long = graph.parameters.map(_.shape.size.toLong).sum
    require(
      learned.fits(graph),
      s"The model has $has values, but its params describe a network of $described. " +
        "Do not change the params that describe the network after fit.")
    learned
  }
}
