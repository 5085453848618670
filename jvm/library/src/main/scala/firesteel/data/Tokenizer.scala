package firesteel.data

import java.util.UUID

import org.apache.spark.TaskContext
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.unsafe.Platform
import org.apache.spark.unsafe.types.UTF8String
import org.apache.spark.util.LongAccumulator
import org.slf4j.LoggerFactory

import firesteel.bridge.{Handles, Native, NativeCache}

/**
 * Turns texts into token ids with a native tokenizer. Each JVM builds that once, and all its tasks
 * share it.
 *
 * @param key identifies the native tokenizer in each JVM's cache
 * @param truncatesLeft whether a long text loses its start, and not its end
 * @param json gives the bytes of a `tokenizer.json`, on the driver or on an executor
 */
private[firesteel] final class Tokenizer(
    key: UUID,
    val truncatesLeft: Boolean,
    json: () => Array[Byte])
    extends Serializable {

  @transient @volatile
  private var leasingTask: TaskContext = _

  /** Gives at most `limit` tokens. `second` is the other text of a pair, or else null. */
  def apply(first: UTF8String, second: UTF8String, limit: Int): Tokens = {
    val texts = Seq(first, second).map(Option(_))
    val bytes = texts.map(_.map(Tokenizer.limitedBytes(_, truncatesLeft)).orNull)
    leaseForTask()
    val all =
      NativeCache.using(key)(create)(Native.api.tokenize(
        _,
        bytes(0),
        bytes(1),
        limit,
        truncatesLeft))
    val count = all.length / 2
    val isTruncated = all.last != 0 || texts.flatten.exists(_.numBytes > Tokenizer.MaxBytes)
    new Tokens(all.take(count), all.slice(count, 2 * count), isTruncated)
  }

  private def create(owner: Handles): Long =
    owner.own(Native.api.createTokenizer(NativeCache.tiedTo(key, json())))

  /**
   * Keeps the native tokenizer until the task ends. The cache could otherwise free it between two
   * rows.
   */
  private def leaseForTask(): Unit =
    for (task <- Option(TaskContext.get()) if task ne leasingTask) {
      leasingTask = task
      val lease = NativeCache.lease(key)(create)
      task.addTaskCompletionListener[Unit](_ => lease.close())
    }
}

private[firesteel] object Tokenizer {

  /**
   * At most this much of a text is tokenised. That is more than any model reads, unless the text is
   * nearly all spaces or one endless word.
   */
  val MaxBytes: Int = 1 << 17

  private def limitedBytes(text: UTF8String, truncatesLeft: Boolean): Array[Byte] = {
    val bytes = new Array[Byte](text.numBytes.min(MaxBytes))
    val start = Platform.BYTE_ARRAY_OFFSET.toLong
    val source = text.getBaseOffset + (if (truncatesLeft) text.numBytes - bytes.length else 0)
    Platform.copyMemory(text.getBaseObject, source, bytes, start, bytes.length.toLong)
    bytes
  }
}

/** The token ids of a text or a pair, and for each token the number of the text that it is from. */
private[firesteel] final class Tokens(
    val ids: Array[Int],
    val types: Array[Int],
    val isTruncated: Boolean)

/**
 * Reads a column of texts, or two columns of pairs, as the inputs of a text model: token ids and,
 * if the model has them, token type ids. Each task has its own copy of the reader.
 *
 * @param prompt is put before each text, or before the first text of a pair
 * @param limit the number of tokens to which a row is truncated
 * @param typeCount the number of token types that the model embeds, which may be 0
 * @param sendsTypes whether the tokenizer's type ids are used. If not, every token has type 0
 * @param truncated counts the rows that were cut to `limit`
 */
private[firesteel] final class TextReader(
    tokenizer: Tokenizer,
    prompt: String,
    limit: Int,
    typeCount: Int,
    sendsTypes: Boolean,
    truncated: LongAccumulator)
    extends InputsReader {
  private val start: UTF8String = UTF8String.fromString(prompt)
  private val lastType: Int = if (sendsTypes) typeCount - 1 else 0
  private var truncatedInTask: Long = 0

  override def apply(
      row: InternalRow,
      positions: Array[Int]): Array[Vector] =
    if (positions.exists(row.isNullAt)) null
    else {
      val tokens = tokensOf(row, positions)
      if (tokens.isTruncated) countTruncated()
      // A model with a single token type gives that type to both texts of a pair.
      val types = if (typeCount > 0) Seq(tokens.types.map(_.min(lastType))) else Nil
      (tokens.ids +: types).map(numbers => Vectors.dense(numbers.map(_.toDouble))).toArray
    }

  override def isCostly: Boolean = true

  override def content(row: InternalRow, positions: Array[Int]): Option[Content] =
    if (positions.exists(row.isNullAt)) None
    else Some(Content(positions.toVector.map(row.getUTF8String(_).getByteBuffer)))

  override def repeatCounter(row: InternalRow, positions: Array[Int]): () => Unit =
    if (tokensOf(row, positions).isTruncated) () => countTruncated() else () => ()

  private def tokensOf(row: InternalRow, positions: Array[Int]): Tokens = {
    val texts = positions.map(row.getUTF8String)
    val first =
      if (prompt.isEmpty) texts(0)
      else if (tokenizer.truncatesLeft) UTF8String.concat(start, texts(0))
      else UTF8String.concat(start, texts(0).substring(0, Tokenizer.MaxBytes))
    tokenizer(first, texts.lift(1).orNull, limit)
  }

  private def countTruncated(): Unit = synchronized {
    if (truncatedInTask == 0) {
      Option(TaskContext.get()).foreach(_.addTaskCompletionListener[Unit] { _ =>
        LoggerFactory.getLogger("firesteel.ml").warn(
          s"truncated $truncatedInTask texts of a partition to $limit tokens")
      })
    }
    truncatedInTask += 1
    truncated.add(1L)
  }
}
