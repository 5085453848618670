package firesteel.nn.io

import java.io.OutputStream

import firesteel.Json
import firesteel.nn.{Shape, Slice}
import firesteel.nn.tensors.{ValueStore, Values}

/**
 * Writes the safetensors format: the length of a JSON header in eight bytes, the header, and then
 * each tensor's values in little-endian order. It streams, and so does [[SafetensorsReader]].
 */
private[firesteel] object Safetensors {

  /** A flat vector, and the named tensors that lie in it. */
  sealed trait Tensors {
    def slices: Seq[Slice]
    def values: ValueStore
  }

  /** Tensors on the heap. */
  final case class Flat(slices: Seq[Slice], values: Values) extends Tensors

  /** Tensors anywhere. */
  final case class Stores(slices: Seq[Slice], values: ValueStore) extends Tensors

  /** A vector as one tensor, or as none if it is empty. */
  def whole(name: String, values: ValueStore): Tensors =
    Stores(if (values.length == 0) Nil else Seq(Slice(name, Shape(values.length), 0)), values)

  private[nn] val MetadataKey: String = "__metadata__"

  /** Writes a whole file. The default metadata marks it as PyTorch's, as `transformers` expects. */
  def write(
      out: OutputStream,
      vectors: Seq[Tensors],
      metadata: Map[String, String] = Map("format" -> "pt")): Unit = {
    // Doubles come before floats, so that every tensor is aligned to the size of its elements.
    val ordered = vectors.sortBy(-_.values.precision.bytes)
    val text = header(ordered, metadata)
    // Spaces pad the header to a multiple of eight bytes, for readers that memory-map the file.
    val padded = text ++ Array.fill(-text.length & 7)(' '.toByte)
    out.write(Values.chunkBuffer(1).putLong(padded.length.toLong).array)
    out.write(padded)
    writeValues(out, ordered)
  }

  /** Writes the tensors' values alone, with no header. */
  def writeValues(out: OutputStream, vectors: Seq[Tensors]): Unit =
    for (vector <- vectors; slice <- vector.slices) {
      vector.values.writeTo(out, slice.offset, slice.shape.size)
    }

  private def header(vectors: Seq[Tensors], metadata: Map[String, String]): Array[Byte] = {
    val json = Json.mapper
    val header = json.createObjectNode()
    val metadataNode = header.putObject(MetadataKey)
    for ((key, text) <- metadata) metadataNode.put(key, text)
    var position = 0L
    for (vector <- vectors; slice <- vector.slices) {
      val bytes = vector.values.precision.bytes
      val end = position + slice.shape.size.toLong * bytes
      val entry = header.putObject(slice.name).put("dtype", s"F${8 * bytes}")
      entry.putPOJO("shape", slice.shape.sizes.toArray)
      entry.putArray("data_offsets").add(position).add(end)
      position = end
    }
    json.writeValueAsBytes(header)
  }
}
