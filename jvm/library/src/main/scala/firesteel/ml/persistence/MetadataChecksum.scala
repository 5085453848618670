package firesteel.ml.persistence

import java.nio.charset.StandardCharsets.{ISO_8859_1, UTF_8}
import java.util.zip.CRC32C

import com.fasterxml.jackson.databind.node.ObjectNode

/**
 * The checksum in the last field of a saved stage's metadata. It covers the bytes before it rather
 * than the parsed JSON, because JVMs differ in how they print a number.
 */
private[persistence] object MetadataChecksum {
  val Key: String = "metadataCrc32c"
  private val Field: String = s""","$Key":"""

  /** The metadata as the line to save, with the checksum at its end. */
  def appendedTo(metadata: ObjectNode): Array[Byte] = {
    val fields = metadata.toString.stripSuffix("}").getBytes(UTF_8)
    fields ++ s"$Field${of(fields)}}\n".getBytes(UTF_8)
  }

  /** The checksum that an undamaged `line` would hold. */
  def expectedIn(line: Array[Byte]): Long =
    of(line.take(new String(line, ISO_8859_1).lastIndexOf(Field)))

  private def of(bytes: Array[Byte]): Long = {
    val checksum = new CRC32C
    checksum.update(bytes)
    checksum.getValue
  }
}
