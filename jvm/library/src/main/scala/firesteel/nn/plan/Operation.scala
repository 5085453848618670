package firesteel.nn.plan

import firesteel.bridge.Native
import firesteel.nn.{Engine, Layout, Precision, Shape}
import firesteel.nn.tensors.Steps

/**
 * What a kernel needs of the planner and can do for it, as its engine declares.
 *
 * @param rereadsInputs whether its backward pass reads them; training keeps only what is read
 * @param addsGradient whether it can add its input's gradient to an earlier one
 * @param overwritesInput whether it can write that gradient over its first input, and rereads no
 *   other
 * @param replays whether writing its output again costs less than keeping it
 */
private[firesteel] final case class Needs(
    rereadsInputs: Boolean,
    rereadsOutput: Boolean,
    addsGradient: Boolean = false,
    overwritesInput: Boolean = false,
    replays: Boolean = false,
    takesSparseRows: Boolean = false)

/**
 * A group on the engine that runs it.
 *
 * @param input where it needs an input of some shape
 */
private[firesteel] final case class Operation(
    group: Group,
    engine: Engine,
    input: Shape => Place,
    output: Place,
    needs: Needs)

private[firesteel] object Operation {

  /** Chooses among groups, longest first, whose first input is this value. */
  type Binder = (List[Group], Value) => Operation

  val embedded: Binder = bind(Seq(Engine.Native), Precision.Float, _, _)

  /** Each layer on the engine chosen for it, as far as this machine's library offers. */
  def chosen(precision: Precision): Binder = (groups, arriving) =>
    bind(Seq(groups.head.head.engine, Engine.Native).distinct, precision, groups, arriving)

  private def bind(
      engines: Seq[Engine],
      precision: Precision,
      groups: List[Group],
      arriving: Value): Operation =
    if (groups.last.kernel.isEmpty) {
      val needs = Needs(rereadsInputs = true, rereadsOutput = true)
      Operation(groups.last, Engine.Scala, _ => Place.Heap, Place.Heap, needs)
    } else {
      val offers = for {
        engine <- engines.iterator
        group <- groups.iterator
        operation <- offered(engine, precision, group, arriving).iterator
      } yield operation
      require(offers.hasNext, s"${groups.last.head.title} has options that no kernel takes.")
      offers.next()
    }

  private def offered(
      engine: Engine,
      precision: Precision,
      group: Group,
      arriving: Value): Option[Operation] = {
    val layout = arriving.place.layout
    val readable = if (layout.owner.forall(_ == engine)) layout else Layout.ChannelsLast
    val isQuantised =
      precision == Precision.Int8 && group.head.runs(
        "linear") && group.head.stepping.arriving != Steps.One
    val plain = group.kernel.get.flags("int8" -> isQuantised)
    val wanted = "inputGradient" -> (if (arriving.needsGradient) 1 else 0)
    val asked = plain.sizes("inputLayout" -> readable.code, wanted)
    // Only max pooling is made differently for that. Other layers serve inference with the same handle.
    val kernel = if (group.head.runs(Fusion.MaxPool)) plain.sizes(wanted) else plain
    Native.api.offer(
      engine.name,
      precision.nativeName,
      asked.kind,
      asked.names,
      asked.values) match {
      case Array(input, output, rereadsInputs, rereadsOutput, adds, overwrites, replays, sparse) =>
        val placed = kernel.sizes("inputLayout" -> input, "outputLayout" -> output)
        val needs = Needs(
          rereadsInputs = rereadsInputs != 0,
          rereadsOutput = rereadsOutput != 0,
          addsGradient = adds != 0,
          overwritesInput = overwrites != 0,
          replays = replays != 0,
          takesSparseRows = sparse != 0)
        val operation = Operation(
          group.copy(kernel = Some(placed)),
          engine,
          shape => Place.native(Layout.of(engine, input, shape)),
          Place.native(Layout.of(engine, output, group.last.shape)),
          needs)
        Some(operation)
      case _ => None
    }
  }
}
