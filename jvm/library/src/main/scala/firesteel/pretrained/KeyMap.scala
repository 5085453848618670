package firesteel.pretrained

import java.util.regex.Pattern

import firesteel.nn.{Shape, Slice}
import firesteel.pretrained.families.Family

/**
 * The publisher's tensors that make each of our parameters. A family's rule renames a parameter or
 * a layer, and the first that fits counts. `#` stands for a number, which carries over, and
 * `{a,b,c}` for tensors that lie end to end in one of ours. Without a rule, a name stays.
 *
 * @param prefix before the backbone's stored names
 */
private[firesteel] final class KeyMap(family: Family, prefix: String) {
  private val backboneRules = family.backboneNames.map(KeyMap.rule)
  private val headRules = family.headNames.map(KeyMap.rule)

  /** Each has the stored name and shape, and its place in our vector. */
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
