package firesteel.nn.io

import java.io.{CharConversionException, DataInputStream, EOFException, IOException, InputStream}
import java.nio.ByteBuffer
import java.util.function.ToDoubleFunction

import scala.collection.mutable

import com.fasterxml.jackson.core.{JsonParser, JsonProcessingException}
import com.fasterxml.jackson.databind.node.ObjectNode

import firesteel.{Json, Messages}
import firesteel.nn.{Precision, Shape, Slice}
import firesteel.nn.tensors.{Heap, ValueStore, Values}
import firesteel.nn.io.Safetensors.{Stores, Tensors}

/**
 * Reads a safetensors stream. The constructor reads the header, and then one call of `fill` or
 * `readAll` reads the values. A damaged header cannot make it allocate more than the stream holds.
 *
 * @param length the number of bytes in the stream
 * @param source names the stream in messages
 * @param damageAdvice replaces the usual advice in the message about a damaged file
 */
private[firesteel] final class SafetensorsReader(
    stream: InputStream,
    length: Long,
    val source: String,
    damageAdvice: Option[String] = None) {
  import SafetensorsReader._

  private val in = new DataInputStream(stream)

  /** The header's length, which the first 8 bytes give in little-endian order. */
  private val headerBytes: Long = translatingErrors(java.lang.Long.reverseBytes(in.readLong()))
  private val header: ObjectNode = translatingErrors {
    if (headerBytes < 2 || headerBytes > FormatsMaxHeaderBytes) notThisFormat
    if (headerBytes > length - 8) throw new EOFException
    if (headerBytes > MaxHeaderBytes) {
      fail(
        s"its header has $headerBytes bytes, and the limit is $MaxHeaderBytes. " +
          "Save it without metadata.")
    }
    // A parsed JSON tree takes many times the bytes of its text.
    Heap.require(32 * headerBytes, s"The header of '$source'")
    json.readTree(in.readNBytes(headerBytes.toInt)) match {
      case tree: ObjectNode => tree
      case _ => notThisFormat
    }
  }

  /** The names of the tensors, without PyTorch's `num_batches_tracked`, which nothing here needs. */
  def names: Seq[String] = {
    val all = mutable.ArrayBuffer.empty[String]
    header.fieldNames.forEachRemaining(all += _)
    all.toVector.filterNot { name =>
      name == Safetensors.MetadataKey || s".$name".endsWith(".num_batches_tracked")
    }
  }

  /**
   * Renames tensors that were saved inside PyTorch's wrappers, such as `module.fc.weight`, to the
   * `wanted` names.
   */
  def unwrap(wanted: Seq[String]): Unit =
    for ((stored, name) <- TensorNames.unwrapped(names, wanted)) {
      header.replace(name, header.remove(stored))
    }

  def metadata(key: String): Option[String] =
    Option(header.path(Safetensors.MetadataKey).path(key).textValue)

  /** The lowest precision that holds these tensors exactly. */
  def precisionOf(tensors: Seq[String]): Precision =
    if (tensors.exists(header.path(_).path("dtype").asText == "F64")) Precision.Double
    else Precision.Float

  /** Says why the file cannot fill `slice`, or gives `None` if it can. */
  def mismatch(slice: Slice): Option[String] = {
    val sizes = numbers(slice.name, "shape")
    if (!header.has(slice.name)) Some(s"it lacks '${slice.name}'")
    else if (sizes == slice.shape.sizes.map(_.toLong)) None
    else {
      val found = sizes.mkString("[", ", ", "]")
      Some(s"'${slice.name}' has shape $found, but the network needs ${slice.shape}")
    }
  }

  /** Reads every tensor as a flat vector, in its own precision. */
  def readAll(): Map[String, Values] = {
    Heap.require(length, s"The file '$source'")
    readAllInto(Values.zeros)
  }

  /** The same as `readAll`, into stores that `allocate` makes for a length and a precision. */
  def readAllInto[S <: ValueStore](allocate: (Int, Precision) => S): Map[String, S] = {
    val slices = names.map { name =>
      val sizes = numbers(name, "shape")
      if (sizes.isEmpty || sizes.min < 1 || sizes.map(BigInt(_)).product > Shape.MaxElements) {
        damaged(s"the shape of '$name' is damaged.")
      }
      Slice(name, Shape(sizes.map(_.toInt): _*), 0)
    }
    val bytes = slices.map(slice => slice.shape.size.toLong * locate(slice).dtype.bytes).sum
    if (bytes > length) damaged("its tensors overlap; it is damaged.")
    val stores = slices.map(slice => allocate(slice.shape.size, precisionOf(Seq(slice.name))))
    fill(slices.zip(stores).map { case (slice, store) => Stores(Seq(slice), store) })
    names.zip(stores).toMap
  }

  /** Refuses the file unless it holds all of these tensors and no others. */
  def expectExactly(slices: Seq[Slice]): Unit = {
    val wanted = slices.map(_.name)
    val missing = wanted.filterNot(header.has)
    val extra = names.diff(wanted).sorted
    val problems = mutable.ArrayBuffer.empty[String]
    if (missing.nonEmpty) problems += s"it lacks ${Messages.listed(missing)}"
    if (extra.nonEmpty) problems += s"the network has no place for ${Messages.listed(extra)}"
    if (problems.nonEmpty) {
      val advice = TensorNames.otherPrefix(extra, missing)
        .getOrElse("Use the network that it was saved from.")
      fail(s"${problems.mkString("; ")}. $advice")
    }
    slices.foreach(locate)
  }

  /**
   * Reads the tensors of `vectors` into them, and skips any others. The stream cannot seek, so they
   * are read in the order in which they are stored.
   */
  def fill(vectors: Seq[Tensors]): Unit = translatingErrors {
    val wanted = vectors.flatMap(vector => vector.slices.map(locate(_) -> vector.values))
    val buffer = Values.chunkBuffer(Values.Chunk)
    var position = 0L
    for ((stored, values) <- wanted.sortBy(_._1.start)) {
      val slice = stored.slice
      if (stored.start < position) {
        damaged(s"the tensor '${slice.name}' overlaps another; it is damaged.")
      }
      while (position < stored.start) {
        val gap = (stored.start - position).min(buffer.capacity.toLong).toInt
        in.readFully(buffer.array, 0, gap)
        position += gap
      }
      for (done <- 0 until slice.shape.size by Values.Chunk) {
        val count = Values.Chunk.min(slice.shape.size - done)
        in.readFully(buffer.array, 0, count * stored.dtype.bytes)
        buffer.clear()
        try stored.dtype.load(buffer, values, slice.offset + done, count)
        catch {
          // A finite double was too large for a vector of floats.
          case large: IllegalArgumentException =>
            throw new IllegalArgumentException(
              s"In the tensor '${slice.name}' of '$source': ${large.getMessage}")
        }
      }
      position += slice.shape.size.toLong * stored.dtype.bytes
    }
  }

  def fail(problem: String): Nothing = throw new IOException(s"Cannot load '$source': $problem")

  /** Fails with a message that ends in advice, which `damageAdvice` overrides. */
  def damaged(problem: String, advice: String = "Copy or save it again."): Nothing =
    fail(s"$problem ${damageAdvice.getOrElse(advice)}")

  private def endsTooSoon: Nothing = damaged("it ends too soon.")

  private def notThisFormat: Nothing = damaged(
    "it is not a safetensors file.",
    "From PyTorch, write one with safetensors.torch.save_file.")

  /** Turns the errors of the stream and of the JSON parser into messages that name the file. */
  private def translatingErrors[A](read: => A): A =
    try read
    catch {
      case _: EOFException => endsTooSoon
      case _: JsonProcessingException | _: CharConversionException => notThisFormat
    }

  /** A list in a tensor's header entry, such as its `shape`. An unreadable item gives -1. */
  private def numbers(name: String, field: String): Seq[Long] = {
    val array = header.path(name).path(field)
    (0 until array.size).map(array.path(_).asLong(-1))
  }

  /** Finds a tensor's bytes, and checks them against its shape and the stream's length. */
  private def locate(slice: Slice): Stored = {
    mismatch(slice).foreach(problem => fail(s"$problem."))
    val name = slice.name
    val kind = header.path(name).path("dtype").asText
    val dtype = dtypes.getOrElse(
      kind,
      damaged(s"'$name' has type '$kind';", "save it as F16, BF16, F32 or F64."))
    numbers(name, "data_offsets") match {
      case Seq(start, end)
          if start >= 0 && end >= start && end - start == slice.shape.size.toLong * dtype.bytes =>
        if (end > length - 8 - headerBytes) endsTooSoon
        Stored(slice, start, dtype)
      case _ => damaged(s"the offsets of '$name' do not fit its shape; it is damaged.")
    }
  }
}

private[firesteel] object SafetensorsReader {

  /** The limit that the format itself sets. A larger number means that this is some other file. */
  private val FormatsMaxHeaderBytes: Int = 100000000

  /** Our own limit, which has room for well over a hundred thousand tensors. */
  private val MaxHeaderBytes: Int = 1 << 24
  private val json = Json.mapper.reader.`with`(JsonParser.Feature.STRICT_DUPLICATE_DETECTION)

  /** A stored number type: its size, and how to read the next value from a buffer without boxing. */
  private final class Dtype(val bytes: Int, get: ToDoubleFunction[ByteBuffer]) {

    /** Copies `count` numbers from the buffer into `store`, from index `first` on. */
    def load(buffer: ByteBuffer, store: ValueStore, first: Int, count: Int): Unit = store match {
      case values: Values =>
        if (bytes == values.precision.bytes) values.load(first, count, buffer)
        else for (at <- first until first + count) values(at) = get.applyAsDouble(buffer)
      case _ =>
        val chunk = Values.zeros(count, store.precision)
        load(buffer, chunk, 0, count)
        store.write(first, chunk)
    }
  }

  /** Where a tensor's values start, and their type. */
  private final case class Stored(slice: Slice, start: Long, dtype: Dtype)

  private val dtypes: Map[String, Dtype] = Map(
    "F64" -> new Dtype(8, _.getDouble),
    "F32" -> new Dtype(4, _.getFloat.toDouble),
    "F16" -> new Dtype(2, buffer => fromHalf(buffer.getShort.toInt)),
    "BF16" ->
      new Dtype(2, buffer => java.lang.Float.intBitsToFloat(buffer.getShort << 16).toDouble))

  /**
   * Decodes an IEEE half-precision number, which has a sign, 5 bits of exponent with a bias of 15,
   * and 10 bits of fraction. `bits` is sign-extended from a `Short`.
   */
  private def fromHalf(bits: Int): Double = {
    val exponent = bits >> 10 & 31
    val fraction = bits & 1023
    val magnitude = exponent match {
      case 0 => Math.scalb(fraction.toDouble, -24)
      case 31 => if (fraction == 0) Double.PositiveInfinity else Double.NaN
      case _ => Math.scalb(1024.0 + fraction, exponent - 25)
    }
    if (bits < 0) -magnitude else magnitude
  }
}
