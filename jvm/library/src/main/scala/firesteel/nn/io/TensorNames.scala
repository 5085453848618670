package firesteel.nn.io

/** Matches a file's tensor names to a network's where they differ only by a prefix or a wrapper. */
private[nn] object TensorNames {

  /** The name parts that PyTorch's `DataParallel` and `compile` add to a module that they wrap. */
  private val Wrappers: Set[String] = Set("module", "_orig_mod")

  /**
   * Maps names in the file to the network's names that equal them but for wrappers. A match that is
   * ambiguous is left out.
   */
  def unwrapped(inFile: Seq[String], wanted: Seq[String]): Map[String, String] = {
    val unmatched = inFile.diff(wanted).groupBy(withoutWrappers)
    wanted.diff(inFile).groupBy(withoutWrappers).toSeq.flatMap { case (name, lacking) =>
      val found = unmatched.getOrElse(name, Nil)
      if (lacking.length == 1 && found.length == 1) Some(found.head -> lacking.head) else None
    }.toMap
  }

  /**
   * Advice for the user, if the file has every one of `lacking` with a prefix added or removed.
   * `lacking` are the network's names that were not found in the file.
   */
  def otherPrefix(inFile: Seq[String], lacking: Seq[String]): Option[String] = {
    val available = inFile.toSet
    def prefixOf(long: String, short: String): Option[String] =
      if (long.endsWith(s".$short")) Some(long.stripSuffix(short)) else None
    // The first lacking name suggests the prefixes, and each is then tried on all the names.
    val added = lacking.take(1).flatMap(first => inFile.flatMap(prefixOf(_, first)))
    val dropped = lacking.take(1).flatMap(first => inFile.flatMap(prefixOf(first, _)))
    added
      .find(prefix => lacking.forall(name => available(prefix + name)))
      .orElse(dropped.find(prefix => lacking.forall(name => available(name.stripPrefix(prefix)))))
      .map { prefix =>
        s"The names match but for the prefix '$prefix'. Rename the tensors, or the network's modules."
      }
  }

  private def withoutWrappers(name: String): String =
    name.split('.').filterNot(Wrappers).mkString(".")
}
