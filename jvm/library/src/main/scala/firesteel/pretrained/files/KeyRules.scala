package firesteel.pretrained.files

/**
 * Says how we treat each key that the publisher's library reads from one kind of JSON object, such
 * as a model's `config.json`. A key that was silently ignored could make our results differ from
 * theirs. `KnownKeys` holds the instances. Each list is a string of keys with spaces between them.
 *
 * @param read keys that our code reads when it builds the model, where it refuses any value that it
 *   does not implement
 * @param noEffect keys that change no output, apart from rounding
 * @param refused keys for which a model is refused if they are set. `key=a|b` allows only the
 *   values `a` and `b`
 */
private[firesteel] final class KeyRules(read: String, noEffect: String = "", refused: String = "") {

  /** For each refused key, the values that are allowed. With none, the key must not be set. */
  private val allowedValues: Map[String, Seq[String]] =
    words(refused).map(_.split("[=|]").toVector).map(parts => parts.head -> parts.tail).toMap

  val known: Set[String] = allowedValues.keySet ++ words(read) ++ words(noEffect)

  /**
   * Refuses a config that sets a refused key, or a key that is not listed.
   *
   * @param mayIgnore whether the publisher's library is known to ignore this unlisted key
   */
  def check(config: Config, mayIgnore: String => Boolean = _ => false): Unit =
    for (key <- config.keys) {
      allowedValues.get(key) match {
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
