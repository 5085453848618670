package firesteel.train.checkpoint

import firesteel.Json

/**
 * All that must be the same for a fit to resume, as text by name. One at its default is left out.
 *
 * @param restated gives an earlier release's text as this one would write it, such as a network
 *   with the options that its layers have gained since
 */
private[firesteel] final class Settings(
    values: Map[String, String],
    restated: (String, String) => String) {
  private val json = Json.mapper

  def text: String = {
    val all = json.createObjectNode()
    for ((name, value) <- values) all.put(name, value)
    all.toString
  }

  /** How the settings of `savedText` differ from these, in words. */
  def differences(savedText: String): Seq[String] = {
    var saved = Map.empty[String, String]
    val tree = json.readTree(savedText)
    tree.fieldNames.forEachRemaining(name => saved += name -> restated(name, tree.get(name).asText))
    val changed =
      (saved.keySet ++ values.keySet).filter(name => saved.get(name) != values.get(name))
    changed.toSeq.sorted.map { name =>
      val was = saved.getOrElse(name, "the default")
      val is = values.getOrElse(name, "the default")
      if (was.length > 100 || is.length > 100) s"its $name differs"
      else s"its $name is $was, not $is"
    }
  }
}

private[checkpoint] object Settings {
  def names(savedText: String): Set[String] = {
    var all = Set.empty[String]
    Json.mapper.readTree(savedText).fieldNames.forEachRemaining(all += _)
    all
  }
}
