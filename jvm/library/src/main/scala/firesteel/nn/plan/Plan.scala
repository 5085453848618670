package firesteel.nn.plan

import firesteel.nn.{Engine, Shape, Slice}
import firesteel.nn.tensors.Steps

/**
 * The part of a [[FlatGraph]] that must run to compute the wanted outputs. It is the same on every
 * machine; a [[Program]] is what runs it on this one.
 *
 * @param inputGradient whether backward passes also compute the gradients of the inputs
 * @param emitted the names of the modules whose outputs are wanted
 * @param engine the engine that computes the losses and the updates
 */
private[firesteel] final class Plan(
    val graph: FlatGraph,
    val inputGradient: Boolean = false,
    emitted: Seq[String] = Seq(Names.Whole),
    val engine: Engine = Engine.Native) {
  val outputs: IndexedSeq[Wire] = emitted.toVector.flatMap(graph.outputsOf)

  /** The nodes that the outputs need, in running order. */
  val nodes: Seq[Node] = graph.neededBy(outputs)

  /** The inputs to feed. A part of the network, such as one tower, takes only those it reads. */
  val inputs: IndexedSeq[Input] =
    if (emitted.contains(Names.Whole)) graph.inputs
    else {
      val read = (outputs ++ nodes.flatMap(_.sources)).toSet
      graph.inputs.filter(input => read(input.wire))
    }

  def outputShapes: IndexedSeq[Shape] = outputs.map(graph.shapeOf)

  /** The distinct lengths of the sequences of numbers that it works on. */
  val sequences: Seq[Steps] = {
    val ofInputs = inputs.filterNot(_.isIds).map(_.valueType.steps)
    (ofInputs ++ nodes.map(_.stepMapping.output)).distinct.filter(_ != Steps.One)
  }

  /** Groups of inputs, by position, whose sequences are joined and so must be equally long. */
  lazy val aligned: Seq[Seq[Int]] = {
    val joined = nodes.filter(_.sources.length > 1).map { node =>
      node.sources.map(graph.typeOf(_).steps).distinct.collect { case Steps.Of(name) =>
        inputs.indexWhere(_.name == name)
      }
    }
    joined.filter(_.length > 1).distinct
  }

  /** The values whose gradients training computes: those that depend on something it trains. */
  lazy val needsGradient: Set[Wire] = {
    val ofInputs = inputs.filter(input => inputGradient && !input.isIds).map(_.wire).toSet[Wire]
    nodes.foldLeft(ofInputs) { (found, node) =>
      if (node.trains || node.sources.exists(found)) found + node.wire else found
    }
  }

  /** The length of the weight vector, which holds every parameter but the embedding tables. */
  def weightCount: Int = graph.weights.length
  def stateCount: Int = graph.state.length

  lazy val frozen: WeightRanges = new WeightRanges(graph.weights.slices.filter(isFrozen))
  lazy val trained: WeightRanges = new WeightRanges(graph.weights.slices.filterNot(isFrozen))
  lazy val trainedTables: IndexedSeq[Table] = graph.tables.filterNot(_.frozen)

  /**
   * This program and `training` are the same on every machine. Batch sizes and other defaults are
   * derived from them, so that no result depends on the machine.
   */
  lazy val inference: Program = Program.portable(this, training = false)
  lazy val training: Program = Program.portable(this, training = true)

  private def isFrozen(slice: Slice): Boolean = graph.isFrozen(slice.name)
}
