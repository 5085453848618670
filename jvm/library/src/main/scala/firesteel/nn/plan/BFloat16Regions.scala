package firesteel.nn.plan

import scala.collection.mutable

import firesteel.nn.tensors.Steps

/**
 * Chooses the operations of an inference [[Program]] that store their activations in bfloat16.
 *
 * A region is a connected set of the program's [[Step]]s that give sequences and whose kernels
 * offer bfloat16, such as the layers of a transformer. Its values take half the memory, and its
 * products need not round their inputs. But each value that enters or leaves it costs a conversion,
 * so a region stays in float unless it has more steps than conversions. A step that writes an
 * output of the network also stays in float, to keep its 24 bits.
 */
private[plan] object BFloat16Regions {

  /** The indices of the first nodes of the chosen operations. */
  def of(inFloat: Program): Set[Int] = {
    val candidates = inFloat.steps.filter { step =>
      step.can(_.offersBFloat16) && step.output.valueType.steps != Steps.One &&
      !inFloat.outputs.contains(step.output)
    }
    val worthwhile = regions(candidates).filter(steps => steps.length > conversions(steps, inFloat))
    worthwhile.flatten.flatMap(_.node).map(_.index).toSet
  }

  /** Finds the connected sets by union-find. `steps` must be in running order. */
  private def regions(steps: Seq[Step]): Seq[Seq[Step]] = {
    val parent = mutable.Map.empty[Int, Int]
    def root(value: Int): Int = {
      var at = value
      while (parent(at) != at) at = parent(at)
      at
    }
    for (step <- steps) {
      val joined = step.inputs.map(_.index).filter(parent.contains).map(root) :+ step.output.index
      for (value <- joined) parent(value) = joined.min
    }
    steps.groupBy(step => root(step.output.index)).values.toVector
  }

  /** Counts the values that enter or leave a region. */
  private def conversions(region: Seq[Step], program: Program): Int = {
    val inside = region.map(_.output.index).toSet
    val crossing = for {
      step <- program.steps
      input <- step.inputs if !input.valueType.isIds
      if inside(step.output.index) != inside(input.index)
    } yield input.index
    crossing.distinct.length
  }
}
