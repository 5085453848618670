package firesteel.train.checkpoint

import firesteel.Json

/**
 * The settings that must match for a fit to resume from a checkpoint, as text by name. A setting at
 * its default value is left out.
 *
 * @param normalize rewrites a value that an earlier release saved as this release would write it.
 *   For instance, a network's layers may have gained options since
 */
private[firesteel] final class CheckpointSettings(
    values: Map[String, String],
    normalize: (String, String) => String) {
  private val json = Json.mapper

  /** The settings as a JSON object, which a checkpoint keeps in its metadata. */
  def text: String = {
    val all = json.createObjectNode()
    for ((name, value) <- values) all.put(name, value)
    all.toString
  }

  /** Describes each way in which the saved settings differ from these, for an error message. */
  def differences(savedText: String): Seq[String] = {
    var saved = Map.empty[String, String]
    val tree = json.readTree(savedText)
    tree.fieldNames.forEachRemaining(name =>
      saved += name -> normalize(name, tree.get(name).asText))
    val changed =
      (saved.keySet ++ values.keySet).filter(name => saved.get(name) != values.get(name))
    changed.toSeq.sorted.map { name =>
      val was = saved.getOrElse(name, "the default")
      val is = values.getOrElse(name, "the default")
      // A long value, such as a network's JSON, would bury the message.
      if (was.length > 100 || is.length > 100) s"its $name differs"
      else s"its $name is $was, not $is"
    }
  }
}

private[checkpoint] object CheckpointSettings {
  def names(savedText: String): Set[String] = {
    var all = Set.empty[String]
    Json.mapper.readTree(savedText).fieldNames.forEachRemaining(all += _)
    all
  }
}
