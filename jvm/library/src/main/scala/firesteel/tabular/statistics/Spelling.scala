package firesteel.tabular.statistics

import java.text.Normalizer
import java.util.Locale
import java.util.regex.Pattern

/** The ways in which people and programs write one string. */
private[firesteel] object Spelling {
  private val Spaces: Pattern = Pattern.compile("""[\s\p{Z}\x{FEFF}\x{200B}]+""")

  /** What files write for a value that they lack. */
  private val Placeholders: Set[String] =
    Set("", "?", "na", "n.a.", "n/a", "#n/a", "<na>", "nan", "null", "\\n")

  /** Without case, outer spaces, repeated spaces and Unicode's choice of forms. */
  def normalised(text: String): String = {
    val composed = Normalizer.normalize(text, Normalizer.Form.NFC)
    Spaces.matcher(composed).replaceAll(" ").trim.toUpperCase(Locale.ROOT).toLowerCase(Locale.ROOT)
  }

  def isPlaceholder(text: String): Boolean = Placeholders(normalised(text))
}
