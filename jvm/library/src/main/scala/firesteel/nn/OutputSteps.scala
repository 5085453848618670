package firesteel.nn

import firesteel.nn.plan.{FlatGraph, Names, Plan}
import firesteel.nn.tensors.Steps

/**
 * Says which of a [[Plan]]'s outputs are sequences, and which of their steps (tokens, or points in
 * time) belong to which row. Such an output is one matrix with the steps of all rows end to end, so
 * only the inputs can tell.
 */
private[firesteel] final class OutputSteps(plan: Plan) {
  private val steps: IndexedSeq[Steps] = plan.outputs.map(plan.graph.typeOf(_).steps)

  /** The positions of the outputs that are sequences. */
  val sequences: IndexedSeq[Int] = steps.indices.filter(steps(_) != Steps.One)

  /** Row `r` of the batch has the output's steps from `starts(r)` up to `starts(r + 1)`. */
  def starts(output: Int, inputs: IndexedSeq[Tensor]): Array[Int] = steps(output) match {
    case Steps.Of(name) => inputs(positionOf(name)).asInstanceOf[Ragged].starts
    case Steps.Fixed(count) => Array.tabulate(inputs.head.rows + 1)(_ * count)
    case Steps.One => Array.range(0, inputs.head.rows + 1)
  }

  /**
   * How many values one row has in all sequence outputs. `inputSize` gives the number of values
   * that the row has in the input at each position.
   */
  def valuesInRow(inputSize: Int => Int): Long = sequences.map { output =>
    val count = steps(output) match {
      case Steps.Of(name) => inputSize(positionOf(name)) / plan.inputs(positionOf(name)).shape.size
      case Steps.Fixed(count) => count
      case Steps.One => 1
    }
    count.toLong * plan.graph.shapeOf(plan.outputs(output)).size
  }.sum

  private def positionOf(input: String): Int = plan.inputs.indexWhere(_.name == input)
}

private[firesteel] object OutputSteps {

  /** Whether the module of this name, or by default the whole network, gives a sequence. */
  def isSequence(graph: FlatGraph, module: String = Names.Whole): Boolean =
    graph.outputsOf(module).exists(graph.typeOf(_).steps != Steps.One)
}
