package firesteel.ml

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.MLWriter
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.{DataFrame, Dataset}
import org.slf4j.LoggerFactory

import firesteel.data.{Columns, InputSources}
import firesteel.ml.operator.AppendedColumns
import firesteel.ml.params.RunParams
import firesteel.ml.persistence.StageWriter
import firesteel.ml.scoring.{OutputColumn, Scorer}
import firesteel.nn.io.Learned
import firesteel.nn.plan.Plan
import firesteel.task.NetworkSpec

/** What a stage does with a trained network. Any number of threads may score with one. */
private[firesteel] trait Transforming extends RunParams {

  // Null in a deserialised stage.
  @transient
  private var cachedScorer: Scorer = _

  /** Whether an executor keeps the packed weights between jobs. */
  private[firesteel] def isResident: Boolean = false

  private[firesteel] def learned: Learned

  private[firesteel] def spec: NetworkSpec

  /** The columns that `transform` adds, apart from those with empty names. */
  private[firesteel] def added: Seq[OutputColumn]

  /** It refuses a column that `plan` reads, and that is missing or of the wrong type. */
  private[firesteel] def checkColumns(schema: StructType, plan: Plan): Unit

  private[firesteel] def sourcesIn(dataset: Dataset[_], plan: Plan): InputSources

  private[firesteel] final def scoredSchema(schema: StructType): StructType = {
    val columns = added
    checkColumns(schema, if (columns.isEmpty) spec.plan else scorer.giving(columns).plan)
    Columns.appended(schema, columns.map(_.field))
  }

  private[firesteel] final def scored(dataset: Dataset[_]): DataFrame =
    if (scoredSchema(dataset.schema).length > dataset.schema.length) {
      val columns = added
      val sources = sourcesIn(dataset, scorer.giving(columns).plan)
      val job = scorer.job(dataset.sparkSession.sparkContext, sources, skips, columns)
      AppendedColumns(dataset, sources.columns, job, columns)
    } else {
      val log = LoggerFactory.getLogger("firesteel.ml")
      log.warn(s"$uid: transform adds nothing, because every output column's name is empty.")
      dataset.toDF()
    }

  /** A model keeps nothing of how it ran. */
  private[firesteel] final def writer(
      flags: Map[String, Boolean] = Map.empty,
      attachments: Map[String, Array[Byte]] = Map.empty): MLWriter = {
    val weights = matchingLearned
    val graph = spec.graph
    new StageWriter(this, lasting, Some(weights.write(_, graph)), flags, attachments)
  }

  /** `other` has this model's weights, so it may share their broadcast. */
  private[firesteel] final def copiedTo[C <: Transforming](other: C, extra: ParamMap): C = {
    (other: Transforming).cachedScorer = if (isResident) scorer else synchronized(cachedScorer)
    copyValues(other, extra)
  }

  private[firesteel] final def scorer: Scorer = synchronized {
    val wanted = spec
    if (cachedScorer == null || cachedScorer.spec != wanted) {
      cachedScorer = new Scorer(wanted, matchingLearned, isResident)
    }
    cachedScorer
  }

  private def matchingLearned: Learned = {
    val graph = spec.graph
    def has: Long = (learned.weights +: learned.tables).map(_.length.toLong).sum
    def described: Long = graph.parameters.map(_.shape.size.toLong).sum
    require(
      learned.fits(graph),
      s"The model has $has values, but its params describe a network of $described. " +
        "Leave its structure as fit made it.")
    learned
  }
}
