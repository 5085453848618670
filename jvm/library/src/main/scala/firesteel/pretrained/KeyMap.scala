package firesteel.pretrained

import java.util.regex.Pattern

import firesteel.nn.{Shape, Slice}
import firesteel.pretrained.families.Family

/**
 * Maps the names of our parameters to the names of the publisher's tensors.
 *
 * A family lists its rules as pairs of our name and the publisher's, for a parameter or for a whole
 * layer. The first rule that matches is used, and a name that matches none is kept. In a rule, `#`
 * stands for a number that is copied across, and `{a,b,c}` for several tensors that are
 * concatenated into one of ours.
 *
 * A [[Family]] is a model architecture, and a `Slice` is one named tensor in a flat vector of
 * weights.
 *
 * @param prefix what the stored names of the backbone's tensors start with, such as `bert.`
 */
private[firesteel] final class KeyMap(family: Family, prefix: String) {
  private val backboneRules = family.backboneNames.map(KeyMap.rule)
  private val headRules = family.headNames.map(KeyMap.rule)

  /**
   * The tensors that make up a parameter, each with its stored name and shape and its offset in our
   * weights.
   */
  def stored(slice: Slice): Seq[Slice] = {
    val (part, rest) = slice.name.span(_ != '.')
    val (rules, before) = if (part == Family.Head) (headRules, "") else (backboneRules, prefix)
    val renamed = before + rules.flatMap(_(rest.tail)).headOption.getOrElse(rest.tail)
    renamed.split("[{}]") match {
      case Array(start, listed, end) =>
        val parts = listed.split(',').toSeq
        val shape = Shape(slice.shape.sizes.head / parts.length +: slice.shape.sizes.tail: _*)
        parts.indices.map(at =>
          Slice(start + parts(at) + end, shape, slice.offset + at * shape.size))
      case _ => Seq(Slice(renamed, family.storedShape(renamed, slice.shape), slice.offset))
    }
  }
}

private object KeyMap {
  private def rule(names: (String, String)): String => Option[String] = {
    val ours = names._1.split("#", -1).map(Pattern.quote).mkString("(\\d+)")
    val pattern = s"$ours(?:[._](.+))?".r
    name =>
      pattern.unapplySeq(name).map { groups =>
        val layer = groups.init.foldLeft(names._2)(_.replaceFirst("#", _))
        (layer +: Option(groups.last).toSeq).mkString(".")
      }
  }
}
