package firesteel.nn

/** The backend that computes a module's layers. Choose one with `Module.on`. */
sealed abstract class Engine(val name: String) extends Serializable {
  override def toString: String = name
}

object Engine {

  /** The Rust kernels inside the jar. They run every built-in layer that another engine lacks. */
  case object Native extends Engine("native")

  /** Intel's oneMKL, which must be installed. */
  case object Mkl extends Engine("mkl")

  /** oneDNN, which must be installed. */
  case object OneDnn extends Engine("onednn")

  /** A layer that its author wrote for the JVM. */
  case object Scala extends Engine("scala")

  /** A container whose layers do not all have one engine. */
  case object Mixed extends Engine("mixed")

  /** The engines that a user may choose. */
  private[firesteel] val choices: Seq[Engine] = Seq(Native, Mkl, OneDnn)

  private[firesteel] def named(name: String): Engine =
    choices.find(_.name == name).getOrElse {
      throw new IllegalArgumentException(
        s"The engine must be one of ${choices.mkString(", ")}, but got '$name'.")
    }
}
