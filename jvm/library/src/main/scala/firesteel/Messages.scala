package firesteel

/** Helpers for building error messages. */
private[firesteel] object Messages {

  /** Quotes the first `limit` names and counts the rest, as in `'a', 'b' and 3 more`. */
  def listed(names: Seq[String], limit: Int = 5): String = {
    val shown = names.take(limit).mkString("'", "', '", "'")
    if (names.length > limit) s"$shown and ${names.length - limit} more" else shown
  }

  /** An exception's message, without the prefix that Scala's `require` adds. */
  def reason(cause: Throwable): String =
    String.valueOf(cause.getMessage).stripPrefix("requirement failed: ")
}
