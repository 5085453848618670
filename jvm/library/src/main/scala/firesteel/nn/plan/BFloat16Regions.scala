package firesteel.nn.plan

import scala.collection.mutable

import firesteel.nn.tensors.Steps

/**
 * Chooses the operations of an inference [[Program]] that store their activations in bfloat16.
 *
 * A region is a connected set of the program's [[Instruction]]s that give sequences and whose
 * kernels offer bfloat16, such as the layers of a transformer. Its values take half the memory, and
 * its products need not round their inputs. But each value that enters or leaves it costs a
 * conversion, so a region stays in float unless it has more instructions than conversions. An
 * instruction that writes an output of the network also stays in float, to keep its 24 bits.
 */
private[plan] object BFloat16Regions {

  /** The indices of the first nodes of the chosen operations. */
  def of(inFloat: Program): Set[Int] = {
    val candidates = inFloat.instructions.filter { instruction =>
      instruction.can(_.offersBFloat16) && instruction.output.valueType.steps != Steps.One &&
      !inFloat.outputs.contains(instruction.output)
    }
    val worthwhile = regions(candidates).filter(instructions =>
      instructions.length > conversions(instructions, inFloat))
    worthwhile.flatten.flatMap(_.node).map(_.index).toSet
  }

  /** Finds the connected sets by union-find. `instructions` must be in running order. */
  private def regions(instructions: Seq[Instruction]): Seq[Seq[Instruction]] = {
    val parent = mutable.Map.empty[Int, Int]
    def root(value: Int): Int = {
      var at = value
      while (parent(at) != at) at = parent(at)
      at
    }
    for (instruction <- instructions) {
      val joined = instruction.inputs.map(
        _.index).filter(parent.contains).map(root) :+ instruction.output.index
      for (value <- joined) parent(value) = joined.min
    }
    instructions.groupBy(instruction => root(instruction.output.index)).values.toVector
  }

  /** Counts the values that enter or leave a region. */
  private def conversions(region: Seq[Instruction], program: Program): Int = {
    val inside = region.map(_.output.index).toSet
    val crossing = for {
      instruction <- program.instructions
      input <- instruction.inputs if !input.valueType.isIds
      if inside(instruction.output.index) != inside(input.index)
    } yield input.index
    crossing.distinct.length
  }
}
