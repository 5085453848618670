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
 * Turns texts into token ids. Each JVM reads the description once, however many tasks use it.
 *
 * @param keepsEnd whether a long text loses its start, and not its end
 * @param description gives the bytes of a `tokenizer.json`, in any JVM that this travels to
 */
private[firesteel] final class Tokenizer(
    key: UUID,
    val keepsEnd: Boolean,
    description: () => Array[Byte])
    extends Serializable {

  @transient
  private var holder: TaskContext = _

  /** At most `limit` tokens. `second` is null, or the other text of a pair. */
  def apply(first: UTF8String, second: UTF8String, limit: Int): Tokens = {
    val texts = Seq(first, second).map(Option(_))
    val read = texts.map(_.map(Tokenizer.kept(_, keepsEnd)).orNull)
    holdInTask()
    val all =
      NativeCache.using(key)(create)(Native.api.tokenize(_, read(0), read(1), limit, keepsEnd))
    val count = all.length / 2
    val isTruncated = all.last != 0 || texts.flatten.exists(_.numBytes > Tokenizer.MaxBytes)
    new Tokens(all.take(count), all.slice(count, 2 * count), isTruncated)
  }

  private def create(owner: Handles): Long =
    owner.own(Native.api.createTokenizer(NativeCache.tiedTo(key, description())))

  /** Between two rows it would count as idle. */
  private def holdInTask(): Unit =
    for (task <- Option(TaskContext.get()) if task ne holder) {
      holder = task
      val lease = NativeCache.lease(key)(create)
      task.addTaskCompletionListener[Unit](_ => lease.close())
    }
}

private[firesteel] object Tokenizer {

  /** Only text that is nearly all spaces, or one endless word, has too few tokens in so much. */
  val MaxBytes: Int = 1 << 17

  private def kept(text: UTF8String, keepsEnd: Boolean): Array[Byte] = {
    val bytes = new Array[Byte](text.numBytes.min(MaxBytes))
    val start = Platform.BYTE_ARRAY_OFFSET.toLong
    val source = text.getBaseOffset + (if (keepsEnd) text.numBytes - bytes.length else 0)
    Platform.copyMemory(text.getBaseObject, source, bytes, start, bytes.length.toLong)
    bytes
  }
}

private[firesteel] final class Tokens(
    val ids: Array[Int],
    val types: Array[Int],
    val isTruncated: Boolean)

/**
 * Reads a column of texts, or two of pairs, as ids and, for a network that has `typeCount` of them,
 * their types. Each task has a copy of its own.
 *
 * @param prompt goes before each first text
 * @param sendsTypes whether the tokenizer's types count. If not, every token has the first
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
  private var ownTruncated: Long = 0

  override def apply(
      row: InternalRow,
      positions: Array[Int]): Array[Vector] =
    if (positions.exists(row.isNullAt)) null
    else {
      val texts = positions.map(row.getUTF8String)
      val first =
        if (prompt.isEmpty) texts(0)
        else if (tokenizer.keepsEnd) UTF8String.concat(start, texts(0))
        else UTF8String.concat(start, texts(0).substring(0, Tokenizer.MaxBytes))
      val tokens = tokenizer(first, texts.lift(1).orNull, limit)
      if (tokens.isTruncated) count()
      // A model that knows one type gives it to both texts of a pair.
      val types = if (typeCount > 0) Seq(tokens.types.map(_.min(lastType))) else Nil
      (tokens.ids +: types).map(own => Vectors.dense(own.map(_.toDouble))).toArray
    }

  private def count(): Unit = {
    if (ownTruncated == 0) {
      Option(TaskContext.get()).foreach(_.addTaskCompletionListener[Unit] { _ =>
        LoggerFactory.getLogger("firesteel.ml").warn(
          s"truncated $ownTruncated texts of a partition to $limit tokens")
      })
    }
    ownTruncated += 1
    truncated.add(1L)
  }
}
