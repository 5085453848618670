package firesteel.nn.plan

import firesteel.nn.{Engine, Layout, Precision, Shape}
import firesteel.nn.tensors.{Device, ElementType, Steps, TensorFormat}

/**
 * One layer, or several fused ones, with the [[Engine]] that runs them and the memory formats that
 * it reads and writes. An [[Instruction]] of a [[Program]] runs one operation.
 *
 * @param inputLayout the memory layout that it needs for an input of a given shape
 * @param elementType the element type of its output, and of every input but ids
 */
private[firesteel] final case class Operation(
    group: Group,
    engine: Engine,
    needs: Needs,
    inputLayout: Shape => Layout,
    outputLayout: Layout,
    elementType: ElementType,
    device: Device) {
  def inputFormat(shape: Shape): TensorFormat =
    TensorFormat(elementType, inputLayout(shape), device)
  def outputFormat: TensorFormat = TensorFormat(elementType, outputLayout, device)

  /** This operation with its inputs and output in bfloat16. Its kernel must offer that. */
  def inBFloat16: Operation = copy(
    group = group.copy(kernel = group.kernel.map(_.flags("bfloat16" -> true))),
    elementType = ElementType.BFloat16)
}

/**
 * Chooses the engine and the kernel for each layer, by asking the engines what they can run.
 *
 * @param followsEngines whether a layer runs on the engine that the user chose for it, where that
 *   engine has a kernel. Otherwise all run on `native`
 */
private[plan] final class KernelSelector(val precision: Precision, followsEngines: Boolean) {
  val floatType: ElementType = ElementType.of(precision)

  /** The first of `groups` that an engine offers to run. `input` is their first input. */
  def select(groups: List[Group], input: Value): Operation =
    if (groups.last.kernel.isEmpty) inJvm(groups.last)
    else {
      val chosen = if (followsEngines) Seq(groups.head.head.engine) else Nil
      val offers = for {
        engine <- (chosen :+ Engine.Native).distinct.iterator
        group <- groups.iterator
        operation <- offered(engine, group, input).iterator
      } yield operation
      require(offers.hasNext, s"${groups.last.head.title} has options that no kernel takes.")
      offers.next()
    }

  private def inJvm(group: Group): Operation = {
    val needs = Needs(rereadsInputs = true, rereadsOutput = true)
    val layout = Layout.RowMajor
    Operation(group, Engine.Scala, needs, _ => layout, layout, floatType, Device.JvmHeap)
  }

  private def offered(engine: Engine, group: Group, input: Value): Option[Operation] = {
    val layout = input.format.layout
    val readable = if (layout.owner.forall(_ == engine)) layout else Layout.ChannelsLast
    val plain = group.kernel.get
    val inputGradient = "inputGradient" -> (if (input.needsGradient) 1 else 0)
    val asked = plain.sizes("inputLayout" -> readable.code, inputGradient)
    for (offer <- Offer.of(engine, precision, asked)) yield {
      // Only max pooling is built differently without that gradient. Any other layer serves
      // training and inference with one handle.
      val built = if (group.head.runs(Fusion.MaxPool)) plain.sizes(inputGradient) else plain
      // A model's head has few rows, so it would lose accuracy in int8 and gain no time.
      val quantizes = precision == Precision.Int8 && offer.needs.offersInt8 &&
        group.head.stepMapping.arriving != Steps.One
      val kernel = built
        .flags("int8" -> quantizes)
        .sizes("inputLayout" -> offer.inputLayout, "outputLayout" -> offer.outputLayout)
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
