package firesteel.nn.tensors

import firesteel.nn.Shape

/** Describes a native layer, loss or solver: its name in the registry, and its options as numbers. */
private[firesteel] final case class Kernel(kind: String, options: Seq[(String, Double)] = Nil) {
  def reals(added: (String, Double)*): Kernel = copy(options = options ++ added)

  def sizes(added: (String, Int)*): Kernel =
    reals(added.map { case (name, size) => name -> size.toDouble }: _*)

  /** A flag that is off is left out. */
  def flags(added: (String, Boolean)*): Kernel =
    reals(added.collect { case (name, true) => name -> 1.0 }: _*)

  /** Adds the channels and the pixels of `shape` as options. */
  def over(shape: Shape): Kernel = sizes("channels" -> shape.channels, "pixels" -> shape.pixels)

  def prefixed(prefix: String): Kernel =
    copy(options = options.map { case (name, value) => (prefix + name) -> value })

  def names: Array[String] = options.map(_._1).toArray
  def values: Array[Double] = options.map(_._2).toArray
}
