package firesteel.nn.tensors

import firesteel.nn.Shape

/** A kind of layer, loss or solver from a native registry, with its options as named numbers. */
private[firesteel] final case class Kernel(kind: String, options: Seq[(String, Double)] = Nil) {
  def reals(added: (String, Double)*): Kernel = copy(options = options ++ added)

  def sizes(added: (String, Int)*): Kernel =
    reals(added.map { case (name, size) => name -> size.toDouble }: _*)

  /** A flag that is off is left out. */
  def flags(added: (String, Boolean)*): Kernel =
    reals(added.collect { case (name, true) => name -> 1.0 }: _*)

  def over(shape: Shape): Kernel = sizes("channels" -> shape.channels, "pixels" -> shape.pixels)

  def prefixed(prefix: String): Kernel =
    copy(options = options.map { case (name, value) => (prefix + name) -> value })

  /** The kernel that runs this one and then `next`. */
  def joined(next: Kernel): Kernel = Kernel(s"$kind+${next.kind}", options ++ next.options)

  def names: Array[String] = options.map(_._1).toArray
  def values: Array[Double] = options.map(_._2).toArray
}
