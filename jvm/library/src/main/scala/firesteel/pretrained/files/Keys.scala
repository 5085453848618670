package firesteel.pretrained.files

/**
 * What becomes of each key that the publisher's library reads from one kind of JSON object. The
 * lists are separated by spaces.
 *
 * @param read by the code that builds the model, which refuses the values that it lacks
 * @param inert these change no output, apart from rounding
 * @param refused when they are set. `key=a|b` is refused unless it has one of those values
 */
private[firesteel] final class Keys(read: String, inert: String = "", refused: String = "") {
  private val limits: Map[String, Seq[String]] =
    words(refused).map(_.split("[=|]").toVector).map(parts => parts.head -> parts.tail).toMap

  val known: Set[String] = limits.keySet ++ words(read) ++ words(inert)

  /** @param mayIgnore whether the publisher's library is known to ignore this unlisted key */
  def check(config: Config, mayIgnore: String => Boolean = _ => false): Unit =
    for (key <- config.keys) {
      limits.get(key) match {
        case Some(allowed) if allowed.nonEmpty => config.expect(key, allowed: _*)
        case Some(_) => if (config.isSet(key)) config.refuse(key)
        case None =>
          require(
            known(key) || !config.isSet(key) || mayIgnore(key),
            s"The ${config.source} has the key $key, which Firesteel does not know, and which may " +
              "change the model's results. Upgrade Firesteel or, if it changes nothing, remove it.")
      }
    }

  private def words(list: String): Seq[String] = list.split("\\s+").toVector.filter(_.nonEmpty)
}
