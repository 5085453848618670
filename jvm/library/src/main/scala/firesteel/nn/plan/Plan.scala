package firesteel.nn.plan

import firesteel.nn.{Engine, Shape, Slice}
import firesteel.nn.tensors.Steps

/**
 * A graph with the outputs that are wanted of it. It is the same on every machine.
 *
 * @param emitted the names of the modules whose outputs are wanted
 * @param engine for the losses and the updates
 */
private[firesteel] final class Plan(
    val graph: FlatGraph,
    val inputGradient: Boolean = false,
    emitted: Seq[String] = Seq(Names.Whole),
    val engine: Engine = Engine.Native) {
  val outputs: IndexedSeq[Wire] = emitted.toVector.flatMap(graph.outputsOf)

  /** The nodes that the outputs need, in running order. */
  val nodes: Seq[Node] = graph.neededBy(outputs)

  /** A part of the network, such as one tower, takes only the inputs that it reads. */
  val inputs: IndexedSeq[Input] =
    if (emitted.contains(Names.Whole)) graph.inputs
    else {
      val read = (outputs ++ nodes.flatMap(_.sources)).toSet
      graph.inputs.filter(input => read(input.wire))
    }

  def outputShapes: IndexedSeq[Shape] = outputs.map(graph.shapeOf)

  /** The steps of the sequences of numbers that it works on. */
  val sequences: Seq[Steps] = (inputs.filterNot(_.isIds).map(_.valueType.steps) ++ nodes.map(
    _.stepping.output)).distinct.filter(_ != Steps.One)

  /** The positions of inputs whose sequences are joined step by step. */
  lazy val aligned: Seq[Seq[Int]] = {
    val joined = nodes.filter(_.sources.length > 1).map { node =>
      node.sources.map(graph.typeOf(_).steps).distinct.collect { case Steps.Of(name) =>
        inputs.indexWhere(_.name == name)
      }
    }
    joined.filter(_.length > 1).distinct
  }

  /** Of the dense vector, which leaves the tables out. */
  def weightCount: Int = graph.weights.length
  def stateCount: Int = graph.state.length

  lazy val frozen: Spans = new Spans(graph.weights.slices.filter(isFrozen))
  lazy val trained: Spans = new Spans(graph.weights.slices.filterNot(isFrozen))
  lazy val trainedTables: IndexedSeq[Table] = graph.tables.filterNot(_.frozen)

  /** As the embedded engine would run it. Sizes that shape a result follow from these alone. */
  lazy val inference: Program = new Program(this, training = false, Operation.embedded)
  lazy val training: Program = new Program(this, training = true, Operation.embedded)

  private def isFrozen(slice: Slice): Boolean = graph.isFrozen(slice.name)
}
