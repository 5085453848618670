package firesteel.nn.runtime

import java.util.Arrays

import firesteel.Messages
import firesteel.nn.{IdTensor, NativeTensor, Ragged, SequenceTensor, Tensor}
import firesteel.nn.plan.{Input, Plan}

/** Checks the tensors that a pass is given against a network's inputs. */
private[nn] final class InputValidator(plan: Plan) {
  private val idCounts: IndexedSeq[Int] =
    plan.inputs.map(input => if (input.isIds) plan.graph.idCount(input) else 0)

  def ordered(byName: Map[String, Tensor]): IndexedSeq[Tensor] = {
    val names = plan.inputs.map(_.name)
    require(
      byName.keySet == names.toSet,
      s"The network's inputs are ${Messages.listed(names, 20)}, " +
        s"but got ${Messages.listed(byName.keys.toSeq.sorted, 20)}.")
    names.map(byName)
  }

  /** Checks the tensors, and converts them to the types that a pass takes. */
  def checked(tensors: IndexedSeq[Tensor]): IndexedSeq[Tensor] = {
    require(
      tensors.forall(_.rows == tensors.head.rows),
      s"All inputs need the same number of rows, but got ${tensors.map(_.rows).mkString(" and ")}.")
    val all = tensors.indices.map(position => checked(position, tensors(position)))
    for (positions <- plan.aligned) {
      val starts = positions.map(all(_).asInstanceOf[Ragged].starts)
      require(
        starts.forall(Arrays.equals(_, starts.head)),
        s"The inputs ${Messages.listed(positions.map(plan.inputs(_).name))} are joined step by " +
          "step, so each row needs as many ids or steps in all of them.")
    }
    all
  }

  private def checked(position: Int, tensor: Tensor): Tensor = {
    val input = plan.inputs(position)
    val subject = if (input.isNamed) input.title else "The network"
    require(
      (input.valueType.sequence && input.isIds) || tensor.shape == input.shape,
      s"$subject takes rows of shape ${input.shape}, but got ${tensor.shape}.")
    require(
      tensor.isInstanceOf[SequenceTensor] == (input.valueType.sequence && !input.isIds),
      if (tensor.isInstanceOf[SequenceTensor]) s"$subject takes no SequenceTensor."
      else s"$subject takes sequences. Give it a SequenceTensor.")
    tensor match {
      case _ if input.isIds => checkedIds(input, idCounts(position), tensor)
      // A native input may be this network's last output, whose memory the pass will reuse.
      case _: NativeTensor | _: IdTensor => tensor.toDense
      case _ => tensor
    }
  }

  private def checkedIds(input: Input, count: Int, tensor: Tensor): IdTensor = {
    def refuse(id: Any): Nothing = throw new IllegalArgumentException(
      s"${input.title} has the id $id, but its ids must be whole numbers from 0 to ${count - 1}.")
    val batch = tensor match {
      case ready: IdTensor => ready
      case _ =>
        val whole = tensor.toDense.values.map(id => if (id.isValidInt) id.toInt else refuse(id))
        IdTensor(tensor.rows, tensor.shape, whole)
    }
    require(
      input.valueType.sequence || batch.fillsShape,
      s"${input.title} needs ${input.shape.size} ids in each row. Only EmbeddingBag takes any number.")
    val ids = batch.ids
    for (at <- ids.indices) if (ids(at) < 0 || ids(at) >= count) refuse(ids(at))
    batch
  }
}
