package firesteel.pretrained

import java.util.Arrays

import scala.util.hashing.MurmurHash3

import org.apache.spark.HashPartitioner
import org.apache.spark.ml.linalg.Vector
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.storage.StorageLevel

import firesteel.data.{Example, InputsReader, TextReader}
import firesteel.objective.{TextPair, TextPairs, TokenisedText}
import firesteel.task.KryoSafe
import firesteel.train.CachedRows

/**
 * Reads a query, its positive and any negative as separate texts, and gives their vectors one text
 * after another. Only the negative may be null.
 */
private[firesteel] final class TextPairReader(queries: TextReader, candidates: TextReader)
    extends InputsReader {

  override def apply(row: InternalRow, positions: Array[Int]): Array[Vector] =
    if (positions.take(2).exists(row.isNullAt)) null
    else {
      val others = positions.tail.filterNot(row.isNullAt).map(at => candidates(row, Array(at)))
      Array.concat(queries(row, positions.take(1)) +: others.toSeq: _*)
    }
}

/**
 * Turns the rows of a [[TextPairReader]] into the trainer's examples. A training example has one
 * pair. A validation example has a group of pairs that are ranked against each other. A pair's
 * group follows from its tokens, and not from where it lies in the input.
 *
 * @param inputsPerText the number of the network's inputs
 */
private[firesteel] final class TextPairRows(
    read: CachedRows.Rows,
    inputsPerText: Int,
    validates: Boolean)
    extends AutoCloseable {
  import TextPairRows._

  /** The input is read once, so even a random validation flag puts each row into one set. */
  private val stored: RDD[KryoSafe.Of[Seq[Either[String, Example]]]] =
    read.mapPartitions(_.grouped(RowsPerRecord).map(rows =>
      KryoSafe[Seq[Either[String, Example]]](rows.toVector))).setName("Firesteel text pairs")

  /** With validation rows, this runs a job that counts them. */
  def examples: CachedRows.Rows =
    if (!validates) forTraining(read, inputsPerText)
    else {
      val rows = stored.persist(StorageLevel.DISK_ONLY).flatMap(KryoSafe.open(_))
      forTraining(rows, inputsPerText).union(forValidation(rows, inputsPerText))
    }

  override def close(): Unit = stored.unpersist(blocking = false)
}

private object TextPairRows {

  /** The validation rows are divided evenly into groups of up to about this many. */
  private val GroupSize: Int = 1000

  private val RowsPerRecord: Int = 256

  private def forTraining(rows: CachedRows.Rows, inputsPerText: Int): CachedRows.Rows =
    rows.filter(!_.exists(_.heldOut)).map(_.map { row =>
      TextPairs.packed(Seq(pairOf(row, inputsPerText)), heldOut = false)
    })

  private def forValidation(rows: CachedRows.Rows, inputsPerText: Int): CachedRows.Rows = {
    val pairs = rows.collect { case Right(row) if row.heldOut => pairOf(row, inputsPerText) }
    val groups = math.ceil(pairs.count().toDouble / GroupSize).toInt.max(1)
    val byHash = pairs.map(pair => hashOf(pair) -> KryoSafe(pair))
    byHash.partitionBy(new HashPartitioner(groups)).mapPartitions { arrived =>
      val group = arrived.toVector.sortBy(_._1).map(entry => KryoSafe.open(entry._2))
      // Only a row that is repeated very often can make a group too large for one example.
      group.grouped(TextPairs.MaxPerExample).map(part =>
        Right(TextPairs.packed(part, heldOut = true)))
    }
  }

  private def pairOf(row: Example, inputsPerText: Int): TextPair = {
    val texts = row.inputs.toVector.grouped(inputsPerText).map(TokenisedText(_)).toVector
    TextPair(texts(0), texts(1), texts.lift(2), row.weight)
  }

  private def hashOf(pair: TextPair): Int =
    MurmurHash3.arrayHash(pair.texts.map(text =>
      Arrays.hashCode(text.inputs.head.toArray.map(_.toInt))).toArray)
}
