package firesteel.nn.plan

import scala.collection.mutable

import firesteel.nn.{Engine, Layout, Precision}
import firesteel.nn.tensors.{Device, ElementType}

/**
 * Chooses the engine and the kernel for each layer of a plan, by asking the engines what they can
 * run. Its operations store floats or doubles, and [[ReducedPrecision]] may then narrow them.
 *
 * @param followsEngines whether a layer runs on the engine that the user chose for it, where that
 *   engine has a kernel. Otherwise all run on `native`
 */
private[plan] final class KernelSelector(
    plan: Plan,
    training: Boolean,
    precision: Precision,
    followsEngines: Boolean) {
  private val floatType: ElementType = ElementType.of(precision)

  /** The plan's operations, in running order. */
  def operations: Seq[Operation] = {
    val fusion = new Fusion(plan, training)
    val fused = mutable.Set.empty[Int]
    // The network's inputs arrive in row-major order.
    val layouts = mutable.Map.empty[Wire, Layout].withDefaultValue(Layout.RowMajor)
    val selected = Vector.newBuilder[Operation]
    for (node <- plan.nodes if !fused(node.index)) {
      val operation = select(fusion.groups(node), layouts(node.sources.head))
      fused ++= operation.group.nodes.map(_.index)
      layouts(operation.group.last.wire) = operation.outputLayout
      selected += operation
    }
    selected.result()
  }

  /** The first of `groups` that an engine offers to run. Their first input arrives in `layout`. */
  private def select(groups: List[Group], layout: Layout): Operation =
    if (groups.last.kernel.isEmpty) inJvm(groups.last)
    else {
      val chosen = if (followsEngines) Seq(groups.head.head.engine) else Nil
      val offers = for {
        engine <- (chosen :+ Engine.Native).distinct.iterator
        group <- groups.iterator
        operation <- offered(engine, group, layout).iterator
      } yield operation
      require(offers.hasNext, s"${groups.last.head.title} has options that no kernel takes.")
      offers.next()
    }

  /** The operation of a layer that is written in Scala. */
  private def inJvm(group: Group): Operation = {
    val needs = Needs(rereadsInputs = true, rereadsOutput = true)
    val layout = Layout.RowMajor
    Operation(group, Engine.Scala, needs, _ => layout, layout, floatType, Device.JvmHeap)
  }

  /** The operation with which `engine` would run a group, unless it declines. */
  private def offered(engine: Engine, group: Group, layout: Layout): Option[Operation] = {
    val readable = if (layout.owner.forall(_ == engine)) layout else Layout.ChannelsLast
    val plain = group.kernel.get
    val needsGradient = training && plan.needsGradient(group.head.sources.head)
    val inputGradient = "inputGradient" -> (if (needsGradient) 1 else 0)
    val asked = plain.sizes("inputLayout" -> readable.code, inputGradient)
    for (offer <- Offer.of(engine, precision, asked)) yield {
      // Only max pooling is built differently without that gradient. Any other layer serves
      // training and inference with one handle.
      val built = if (group.head.runs(Fusion.MaxPool)) plain.sizes(inputGradient) else plain
      val kernel =
        built.sizes("inputLayout" -> offer.inputLayout, "outputLayout" -> offer.outputLayout)
      Operation(
        group.copy(kernel = Some(kernel)),
        engine,
        offer.needs,
        Layout.of(engine, offer.inputLayout, _),
        Layout.of(engine, offer.outputLayout, group.last.shape),
        floatType,
        Device.Cpu)
    }
  }
}
