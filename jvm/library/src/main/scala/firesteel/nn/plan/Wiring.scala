package firesteel.nn.plan

import scala.collection.mutable

/** Where a value comes from. */
private[firesteel] sealed trait Wire

private[firesteel] object Wire {
  final case class FromInput(name: String) extends Wire
  final case class FromNode(index: Int) extends Wire
}

/** An operator under its dotted name, with what it reads and the engine that was chosen for it. */
private[firesteel] final case class Placement(
    name: String,
    operator: Operator,
    sources: Seq[Wire],
    engine: String)

/**
 * Takes down a flat graph while nested modules wire themselves in. It knows no shapes.
 *
 * Users' compiled layers name this class in the forwarders of `Module.wire`, so it must keep its
 * name and package. It depends on nothing of `firesteel.nn`, which depends on it.
 */
private[firesteel] final class Wiring(private var engine: String) {
  private val placed = mutable.ArrayBuffer.empty[Placement]
  private val results = mutable.LinkedHashMap.empty[String, Seq[Wire]]

  /** In running order. */
  def placements: IndexedSeq[Placement] = placed.toVector

  /** What each module gives, by its dotted name. */
  def outputs: collection.Map[String, Seq[Wire]] = results

  def place(name: String, operator: Operator, sources: Seq[Wire]): Wire = {
    placed += Placement(name, operator, sources, engine)
    Wire.FromNode(placed.length - 1)
  }

  def record(name: String, outputs: Seq[Wire]): Unit = results(name) = outputs

  /** Gives an engine to the operators that `wire` places. */
  def using[A](chosen: String)(wire: => A): A = {
    val outer = engine
    engine = chosen
    try wire
    finally engine = outer
  }
}
