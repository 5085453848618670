package firesteel.nn.plan

import firesteel.nn.tensors.Kernel

/** Consecutive layers that run as one kernel. A layer that is written in Scala has no kernel. */
private[firesteel] final case class Group(nodes: List[Node], kernel: Option[Kernel]) {
  def head: Node = nodes.head
  def last: Node = nodes.last

  /** The first layer's inputs, and then the other term of a sum that is fused with it. */
  def sources: Seq[Wire] =
    head.sources ++ nodes.tail.flatMap(_.sources).filterNot(nodes.map(_.wire).contains)
}

/**
 * Finds the chains of layers that one kernel could run, by matching [[FusionPattern]]s at a node.
 * Each layer of a match must be the only reader of the one before it. [[KernelSelector]] then takes
 * the first match that an engine can run.
 */
private[nn] final class Fusion(plan: Plan, training: Boolean) {
  private val readers: Map[Wire, Seq[(Wire, Node)]] =
    plan.nodes.flatMap(node => node.sources.map(_ -> node)).groupBy(_._1)

  /** The groups that could start at `node`, best first. The last one is that node alone. */
  def groups(node: Node): List[Group] = node.signature.kernel match {
    case None => List(Group(List(node), None))
    case Some(first) =>
      val patterns = FusionPattern.all.filter { pattern =>
        pattern.first == first.kind && !(training && pattern.inferenceOnly)
      }
      (patterns :+ FusionPattern.unfused(first.kind)).flatMap { pattern =>
        val options = first.prefixed(pattern.firstPrefix).options
        matches(List(node), Kernel(pattern.kernel, options), pattern.rest.toList)
      }
  }

  /** Every way to extend `nodes` by the links `rest`, longest first. `kernel` has their options. */
  private def matches(
      nodes: List[Node],
      kernel: Kernel,
      rest: List[FusionPattern.Next]): List[Group] = rest match {
    case Nil =>
      val weighted = nodes.find(_.parameters.nonEmpty).getOrElse(nodes.head)
      List(Group(nodes, Some(kernel.flags("frozen" -> weighted.frozen))))
    case wanted :: later =>
      val longer = for {
        next <- onlyReader(nodes.last).toList if next.engine == nodes.head.engine
        added <- wanted.options(FusionPattern.Candidate(nodes, next, training)).toList
        group <- matches(nodes :+ next, kernel.reals(added.options: _*), later)
      } yield group
      if (wanted.optional) longer ++ matches(nodes, kernel, later) else longer
  }

  /** The one node that reads this one's output, if nothing else needs that. */
  private def onlyReader(node: Node): Option[Node] = readers.get(node.wire) match {
    case Some(Seq((_, only))) if !plan.outputs.contains(node.wire) => Some(only)
    case _ => None
  }
}

/** The kinds of kernel that fusion patterns name. */
private[firesteel] object Fusion {
  val Activation: String = "activation"

  /** An activation whose derivative does not follow from its output, so only inference fuses it. */
  val Curve: String = "curve"
  val LayerNorm: String = "layerNorm"
  val BatchNorm: String = "batchNorm"
  val MaxPool: String = "maxPool"
  val AvgPool: String = "avgPool"
  val Conv: String = "conv"
  val Linear: String = "linear"
  val Sum: String = "sum"
}
