package firesteel.tabular.statistics

import java.text.Normalizer
import java.util.Locale
import java.util.regex.Pattern

/** Recognises different spellings of one string, and the strings that stand for a missing value. */
private[firesteel] object Spelling {
  private val Spaces: Pattern = Pattern.compile("""[\s\p{Z}\x{FEFF}\x{200B}]+""")

  /** The strings that files commonly hold for a missing value. */
  private val Placeholders: Set[String] =
    Set("", "?", "na", "n.a.", "n/a", "#n/a", "<na>", "nan", "null", "\\n")

  /** The string in lower case and in Unicode's composed form, without outer or repeated spaces. */
  def normalised(text: String): String = {
    val composed = Normalizer.normalize(text, Normalizer.Form.NFC)
    Spaces.matcher(composed).replaceAll(" ").trim.toUpperCase(Locale.ROOT).toLowerCase(Locale.ROOT)
  }

  def isPlaceholder(text: String): Boolean = Placeholders(normalised(text))
}
