package firesteel.data

import java.nio.charset.StandardCharsets.ISO_8859_1

/** Names the format of a file that no decoder accepts, for the error message. */
private[data] object UnsupportedFormats {

  /** Patterns for the first bytes of a file. AVIF shares HEIC's container, so it is tried first. */
  private val Signatures: Seq[(String, String)] = Seq(
    "AVIF" -> """....ftyp(....)*avi[fs]""",
    "HEIC" -> """....ftyp(....)*(he[iv][cxms]|m[is]f1)""",
    "JPEG XL" -> """\xff\x0a|....JXL """,
    "JPEG 2000" -> """\xff\x4f\xff\x51|....jP  """,
    "BigTIFF" -> """II\+\x00|MM\x00\+""",
    "Netpbm" -> """P[1-7]\s""",
    "PSD" -> "8BPS",
    "PDF" -> "%PDF")

  def cause(file: Array[Byte]): String = {
    val start = new String(file.take(64), ISO_8859_1)
    Signatures.find { case (_, pattern) => s"(?s)$pattern".r.findPrefixOf(start).nonEmpty } match {
      case Some((format, _)) =>
        s"it is in the format $format, which Firesteel does not read; convert it to JPEG or PNG"
      case None => s"its ${file.length} bytes are no JPEG, PNG, WebP, GIF, BMP or TIFF"
    }
  }
}
