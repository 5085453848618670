package firesteel.nn.plan

import firesteel.nn.tensors.Kernel

/** Consecutive layers that run as one. A user's layer is alone, and has no kernel. */
private[firesteel] final case class Group(nodes: List[Node], kernel: Option[Kernel]) {
  def head: Node = nodes.head
  def last: Node = nodes.last

  /** The first layer's inputs, and the other term of a sum that it has taken in. */
  def sources: Seq[Wire] =
    head.sources ++ nodes.tail.flatMap(_.sources).filterNot(nodes.map(_.wire).contains)
}

/**
 * Proposes layers that a kernel might take in. Each must be the only reader of the one before. It
 * is for an engine to say which of the proposals it can run.
 */
private[nn] final class Fusion(plan: Plan, training: Boolean) {
  private val readers: Map[Wire, Seq[(Wire, Node)]] =
    plan.nodes.flatMap(node => node.sources.map(_ -> node)).groupBy(_._1)

  private val makers: Map[Wire, Int] = plan.nodes.map(node => node.wire -> node.index).toMap

  /** The groups that could start at `node`, longest first. The last is that node alone. */
  def groups(node: Node): List[Group] = {
    val alone = Group(List(node), node.signature.kernel.map(_.flags("frozen" -> node.frozen)))
    if (alone.kernel.isEmpty || node.runs(Fusion.Activation)) List(alone)
    else {
      val plain = activatedOrNot(alone)
      val products = folded(alone).toList
      val longer = (products :+ alone).flatMap(summed) ++ products ++ averaged(alone)
      longer.flatMap(activatedOrNot) ++ normed(alone) ++ plain.flatMap(pooled) ++ plain
    }
  }

  private def activatedOrNot(group: Group): List[Group] = {
    val kinds = if (training) List(Fusion.Activation) else List(Fusion.Activation, Fusion.Curve)
    val activated = kinds.flatMap { kind =>
      extended(group, kind)((kernel, activation) => kernel.reals(activation.options: _*))
    }
    activated :+ group
  }

  /** The sum has no weights, so it is the layer norm that is frozen or not. */
  private def normed(group: Group): Option[Group] =
    extended(group.copy(kernel = group.head.signature.kernel), Fusion.LayerNorm)(_.joined(_)).map {
      own => own.copy(kernel = own.kernel.map(_.flags("frozen" -> own.last.frozen)))
    }

  /** For inference, a batch norm goes into the weights before it, if its own lie next to them. */
  private def folded(group: Group): Option[Group] =
    if (training) None
    else extended(group, Fusion.BatchNorm)(_.joined(_)).filter(_.last.index == group.head.index + 1)

  /**
   * A batch norm adds a shortcut, if that is there before it starts, and for inference so does a
   * product. One that reads the network's input stays alone, since that may be sparse.
   */
  private def summed(group: Group): Option[Group] =
    for {
      sum <- onlyReader(group.last.wire) if sum.runs(Fusion.Sum)
      if !training || group.head.runs(Fusion.BatchNorm)
      if sum.engine == group.head.engine && sum.sources.length == 2
      if group.head.sources.forall(makers.contains)
      if sum.sources.filter(_ != group.last.wire).forall(makers.getOrElse(_, -1) < group.head.index)
    } yield Group(group.nodes :+ sum, group.kernel.map(_.joined(Kernel(Fusion.Sum))))

  /** A convolution may go before the average pooling that feeds it. */
  private def averaged(group: Group): Option[Group] =
    for {
      conv <- onlyReader(group.last.wire) if group.head.runs(Fusion.AvgPool)
      if conv.runs(Fusion.Conv) && conv.engine == group.head.engine
    } yield {
      val kernel = conv.signature.kernel.get.flags("frozen" -> conv.frozen)
      Group(group.nodes :+ conv, group.kernel.map(_.prefixed("pool.").joined(kernel)))
    }

  /** A convolution has a window of its own, and keeps nothing for a backward pass when it pools. */
  private def pooled(group: Group): Option[Group] =
    if (group.head.runs(Fusion.BatchNorm)) extended(group, Fusion.MaxPool)(_.joined(_))
    else if (training) None
    else extended(group, Fusion.MaxPool)((own, pooling) => own.joined(pooling.prefixed("pool.")))

  private def extended(group: Group, kind: String)(
      absorb: (Kernel, Kernel) => Kernel): Option[Group] =
    for {
      next <- onlyReader(group.last.wire) if next.engine == group.head.engine
      absorbed <- next.signature.absorbed if absorbed.kind == kind
    } yield Group(group.nodes :+ next, group.kernel.map(absorb(_, absorbed)))

  private def onlyReader(wire: Wire): Option[Node] = readers.get(wire) match {
    case Some(Seq((_, only))) if !plan.outputs.contains(wire) => Some(only)
    case _ => None
  }
}

/** The kinds of kernel that another may take in. */
private[firesteel] object Fusion {
  val Activation: String = "activation"

  /** An activation whose slope does not follow from its output, so only inference takes it in. */
  val Curve: String = "curve"
  val LayerNorm: String = "layerNorm"
  val BatchNorm: String = "batchNorm"
  val MaxPool: String = "maxPool"
  val AvgPool: String = "avgPool"
  val Conv: String = "conv"
  val Sum: String = "sum"
}
