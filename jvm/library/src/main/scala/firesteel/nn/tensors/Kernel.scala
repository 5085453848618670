package firesteel.nn.tensors

import firesteel.nn.Shape

/**
 * Describes a native layer, loss or optimiser to the Rust library: the name by which that looks it
 * up, and its options. Options cross JNI as doubles, so `reals`, `sizes` and `flags` all add those.
 */
private[firesteel] final case class Kernel(kind: String, options: Seq[(String, Double)] = Nil) {
  def reals(added: (String, Double)*): Kernel = copy(options = options ++ added)

  def sizes(added: (String, Int)*): Kernel =
    reals(added.map { case (name, size) => name -> size.toDouble }: _*)

  /** Adds each flag that is on with the value 1, and leaves the others out. */
  def flags(added: (String, Boolean)*): Kernel =
    reals(added.collect { case (name, true) => name -> 1.0 }: _*)

  /** Adds the channels and the pixels of `shape` as options. */
  def over(shape: Shape): Kernel = sizes("channels" -> shape.channels, "pixels" -> shape.pixels)

  def prefixed(prefix: String): Kernel =
    copy(options = options.map { case (name, value) => (prefix + name) -> value })

  def names: Array[String] = options.map(_._1).toArray
  def values: Array[Double] = options.map(_._2).toArray
}
