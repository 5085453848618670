package firesteel.ml.operator

import org.apache.hadoop.conf.Configuration
import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.plans.logical.{Filter, LogicalPlan, Project}
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat
import org.apache.spark.sql.execution.datasources.{
  HadoopFsRelation,
  LogicalRelation,
  PartitionedFile
}
import org.apache.spark.sql.internal.SQLConf.PARQUET_VECTORIZED_READER_BATCH_SIZE
import org.apache.spark.sql.sources
import org.apache.spark.sql.types.{ArrayType, StructType}

import firesteel.data.Blocks

/**
 * Shortens the batches in which a scan reads wide features or images from Parquet.
 *
 * Spark decodes 4,096 rows at a time, whatever their width, into several arrays that each have an
 * entry for every feature. With 784 features those take over 50 MB in each task, so every step of
 * decoding waits for main memory. A batch of a few hundred rows stays in the CPU's cache until the
 * network has read it.
 */
private[operator] object ParquetBatches {

  private val DefaultRows: Int = PARQUET_VECTORIZED_READER_BATCH_SIZE.defaultValue.get

  /** About how many features a batch should hold in all. */
  private val BatchValues: Long = 1L << 18

  /** A vector counts as at most this wide, because a wider one is usually sparse. */
  private val WidestVector: Int = 1024

  /** An image counts as this wide, which gives batches of 256. With 4,096, photos would fill a heap. */
  private val ImageWidth: Long = 1024

  /** The same plan, with shorter batches if it is a scan of Parquet that would gain from them. */
  def sizedFor(scores: Scores, input: LogicalPlan): LogicalPlan =
    batchRows(scores).flatMap(withBatchRows(input, _)).getOrElse(input)

  /** A whole number of the network's blocks, if that is fewer rows than Spark would read. */
  private def batchRows(scores: Scores): Option[Int] = {
    val plan = scores.job.spec.plan
    val widths = scores.children.map(_.dataType).zip(plan.inputs).map {
      case (VectorType, input) => input.shape.size.min(WidestVector).toLong
      case (_: ArrayType, input) => input.shape.size.toLong
      case (_: StructType, _) if scores.job.inputs.isCostly => ImageWidth
      case _ => 1L
    }
    val blockRows = Blocks.rowLimit(plan, training = false)
    val blocks = (BatchValues / widths.sum.max(1L) / blockRows).max(1L)
    Some(blocks * blockRows).filter(_ < DefaultRows).map(_.toInt)
  }

  /**
   * Gives None unless the plan only filters and projects one scan. It cannot use `transform`, which
   * would drop the change, because all Parquet formats are equal.
   */
  private def withBatchRows(plan: LogicalPlan, rows: Int): Option[LogicalPlan] = plan match {
    case _: Project | _: Filter =>
      val child = plan.children.head
      withBatchRows(child, rows).map(replaced(plan, child, _))
    case scan: LogicalRelation =>
      Some(scan.relation).collect {
        case files: HadoopFsRelation if mayChange(files) =>
          val format = new ShortBatchParquetFormat(rows)
          replaced(scan, files, files.copy(fileFormat = format)(files.sparkSession))
      }
    case _ => None
  }

  /** A scan is left alone if the user has chosen its batches, or if a plugin may take it over. */
  private def mayChange(files: HadoopFsRelation): Boolean = {
    val session = files.sparkSession.sessionState
    files.fileFormat.getClass == classOf[ParquetFileFormat] &&
    !session.conf.contains(PARQUET_VECTORIZED_READER_BATCH_SIZE.key) &&
    session.columnarRules.isEmpty
  }

  /** A copy of a node with one field replaced. The nodes' own `copy` differs between releases. */
  private def replaced(node: LogicalPlan, field: AnyRef, by: AnyRef): LogicalPlan = {
    val fields = node.productIterator.map(_.asInstanceOf[AnyRef])
    node.makeCopy(fields.map(each => if (each eq field) by else each).toArray)
  }
}

/** Spark's own Parquet reader, with batches of `rows` rows. */
private[operator] final class ShortBatchParquetFormat(rows: Int) extends ParquetFileFormat {

  /**
   * Spark takes the size of a batch only from a session. Other queries share the user's session, so
   * the reader is built from a new one that has the same settings otherwise.
   */
  override def buildReaderWithPartitionValues(
      session: SparkSession,
      dataSchema: StructType,
      partitionSchema: StructType,
      requiredSchema: StructType,
      filters: Seq[sources.Filter],
      options: Map[String, String],
      hadoopConf: Configuration): PartitionedFile => Iterator[InternalRow] = {
    val readerSession = session.newSession()
    val settings = readerSession.sessionState.conf
    settings.clear()
    for ((key, value) <- session.sessionState.conf.getAllConfs) settings.setConfString(key, value)
    settings.setConf(PARQUET_VECTORIZED_READER_BATCH_SIZE, rows)
    super.buildReaderWithPartitionValues(
      readerSession,
      dataSchema,
      partitionSchema,
      requiredSchema,
      filters,
      options,
      hadoopConf)
  }
}
