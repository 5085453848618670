package firesteel.tabular.statistics

import java.lang.Character.UnicodeScript.{HAN, HIRAGANA, KATAKANA, KHMER, LAO, MYANMAR, THAI}
import java.text.Normalizer
import java.util.Locale

import scala.collection.mutable

/** Turns free text into its terms, which are its words and its pairs of neighbouring words. */
private[firesteel] object Terms {

  /** These scripts put no spaces between words, so each of their characters counts as a word. */
  private val Unspaced: Set[Character.UnicodeScript] =
    Set(HAN, HIRAGANA, KATAKANA, THAI, LAO, KHMER, MYANMAR)

  /** The start of the Thai block. No unspaced script lies below it. */
  private val FirstUnspaced: Int = 0x0e00

  /** The distinct terms of `text`, or null if it is null. */
  def of(text: String): Array[String] =
    if (text == null) null
    else {
      val all = words(text)
      val terms = new java.util.LinkedHashSet[String]
      all.foreach(terms.add)
      for (at <- 1 until all.length) terms.add(all(at - 1) + " " + all(at))
      terms.toArray(Array.empty[String])
    }

  /** The words of `text`, which are its runs of letters and digits, in lower case. */
  def words(text: String): IndexedSeq[String] = {
    val plain = Normalizer.normalize(text, Normalizer.Form.NFC).toLowerCase(Locale.ROOT)
    val found = mutable.ArrayBuffer.empty[String]
    var (start, at) = (0, 0)
    def endWord(end: Int): Unit = if (end > start) found += plain.substring(start, end)
    while (at < plain.length) {
      val point = plain.codePointAt(at)
      val next = at + Character.charCount(point)
      if (point >= FirstUnspaced && standsAlone(point)) {
        endWord(at)
        start = at
        endWord(next)
        start = next
      } else if (!Character.isLetterOrDigit(point) && !isMark(point)) {
        endWord(at)
        start = next
      }
      at = next
    }
    endWord(at)
    found.toVector
  }

  /**
   * Whether a column's strings are prose: several words each, and too varied to be categories. Ids
   * and paths have no spaces, and "shop 12" has only one word of letters.
   */
  def areProse(survey: CategorySurvey): Boolean = {
    val lengths = survey.sample.items.map { item =>
      val isSpaced = item.value.trim.exists(char => " ,;|".contains(char) || char >= FirstUnspaced)
      if (isSpaced) words(item.value).count(_.forall(!_.isDigit)) else 1
    }
    lengths.sum >= 1.5 * lengths.length && survey.uniqueShare >= 0.1
  }

  /** Whether a character is a word by itself, as one of an unspaced script or an emoji is. */
  private def standsAlone(point: Int): Boolean =
    Unspaced(Character.UnicodeScript.of(point)) ||
      Character.getType(point) == Character.OTHER_SYMBOL

  /** Whether a character is an accent or a vowel sign, which belongs to the word before it. */
  private def isMark(point: Int): Boolean = {
    val category = Character.getType(point)
    category == Character.NON_SPACING_MARK || category == Character.COMBINING_SPACING_MARK
  }
}
