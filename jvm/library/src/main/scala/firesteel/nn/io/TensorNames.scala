package firesteel.nn.io

/** How a file's names for tensors may differ from a network's. */
private[nn] object TensorNames {

  /** What PyTorch's `DataParallel` and `compile` add, at any depth, to the module that they wrap. */
  private val Wrappers: Set[String] = Set("module", "_orig_mod")

  /** The network's name for each of the file's that only wrappers set apart from it, and no other. */
  def unwrapped(inFile: Seq[String], wanted: Seq[String]): Map[String, String] = {
    val spare = inFile.diff(wanted).groupBy(bare)
    wanted.diff(inFile).groupBy(bare).toSeq.flatMap { case (name, lacking) =>
      val found = spare.getOrElse(name, Nil)
      if (lacking.length == 1 && found.length == 1) Some(found.head -> lacking.head) else None
    }.toMap
  }

  /** Advice for a file that has all of `lacking`, with more before each name or with less. */
  def otherPrefix(inFile: Seq[String], lacking: Seq[String]): Option[String] = {
    val held = inFile.toSet
    def before(long: String, short: String): Option[String] =
      if (long.endsWith(s".$short")) Some(long.stripSuffix(short)) else None
    val added = lacking.take(1).flatMap(first => inFile.flatMap(before(_, first)))
    val dropped = lacking.take(1).flatMap(first => inFile.flatMap(before(first, _)))
    added
      .find(prefix => lacking.forall(name => held(prefix + name)))
      .orElse(dropped.find(prefix => lacking.forall(name => held(name.stripPrefix(prefix)))))
      .map { prefix =>
        s"The names match but for the prefix '$prefix'. Rename the tensors, or the network's modules."
      }
  }

  private def bare(name: String): String = name.split('.').filterNot(Wrappers).mkString(".")
}
