package firesteel.nn.plan

import scala.collection.mutable

import firesteel.Messages
import firesteel.nn.tensors.Element

/** An input of a network. The layers that read it decide whether it is ids, and a sequence. */
private[firesteel] final case class InputUse(name: String, element: Element, sequence: Boolean) {
  def isNamed: Boolean = name != Names.Unnamed
  def isIds: Boolean = element == Element.Ids
}

/**
 * A network with its containers flattened into one list of operators, before any shape is known.
 * [[Scope]] builds it, and [[FlatGraph]] adds the shapes. A step here is one item of a sequence.
 *
 * @param placements the operators, in running order
 * @param moduleOutputs the outputs of every module, by its dotted name
 */
private[firesteel] final class Topology(
    val placements: IndexedSeq[Placement],
    moduleOutputs: collection.Map[String, Seq[Wire]]) {

  /** The inputs that some layer reads: the unnamed one, and then the others in order of use. */
  val inputs: IndexedSeq[InputUse] = {
    for (placement <- placements) checkIdsAreInputs(placement)
    val isSequence = wantedAsSequences
    val inside = placements.zipWithIndex.flatMap { case (placement, index) =>
      val kind = placement.operator.reads
      // An embedding reads a sequence of ids if a later operator needs its output as a sequence.
      val embedsSteps = kind == InputKind.Ids && isSequence(Wire.FromNode(index))
      placement.sources.map(_ -> (if (embedsSteps) InputKind.IdSequences else kind))
    }
    val reads = (inside ++ outputsOf(Names.Whole).map(_ -> InputKind.Floats)).collect {
      case (Wire.FromInput(name), reading) => name -> reading
    }
    val byName = reads.groupBy(_._1)
    val names = reads.map(_._1).distinct.sortBy(_ != Names.Unnamed)
    names.map(name => use(name, byName(name).map(_._2), isSequence(Wire.FromInput(name))))
  }

  /** The outputs of the module of this name. */
  def outputsOf(name: String): Seq[Wire] = moduleOutputs.getOrElse(name, refuseName(name))

  /** Whether the module of this name gives a step for each item of a sequence input. */
  def givesSteps(name: String): Boolean = {
    @scala.annotation.tailrec
    def hasSteps(wire: Wire): Boolean = wire match {
      case Wire.FromInput(input) => inputs.exists(use => use.name == input && use.sequence)
      case Wire.FromNode(index) =>
        val sequenceMode = placements(index).operator.sequenceMode
        if (sequenceMode == SequenceMode.Passes) hasSteps(placements(index).sources.head)
        else sequenceMode == SequenceMode.Reads
    }
    outputsOf(name).exists(hasSteps)
  }

  /** The values that must be sequences, because they lead to an operator that needs one. */
  private def wantedAsSequences: collection.Set[Wire] = {
    val wanted = mutable.Set.empty[Wire]
    for ((placement, index) <- placements.zipWithIndex.reverseIterator) {
      val needsSteps = placement.operator.sequenceMode match {
        case SequenceMode.Refuses => false
        case SequenceMode.Passes => wanted(Wire.FromNode(index))
        case _ => true
      }
      if (needsSteps) wanted ++= placement.sources
    }
    wanted
  }

  private def checkIdsAreInputs(placement: Placement): Unit =
    require(
      placement.operator.reads == InputKind.Floats ||
        placement.sources.forall(_.isInstanceOf[Wire.FromInput]),
      s"${Names.title(placement.name, placement.operator)} takes ids, but gets another layer's " +
        "output. Feed it from an input, such as Graph.inputNamed.")

  private def use(name: String, readings: Seq[InputKind], isWantedAsSteps: Boolean): InputUse = {
    require(
      readings.forall(_.element == readings.head.element),
      s"${Names.inputTitle(name)} is read both as ids and as numbers. " +
        "Give each use an input of its own, with Graph.inputNamed.")
    val element = readings.head.element
    InputUse(
      name,
      element,
      if (element == Element.Ids) readings.forall(_ == InputKind.IdSequences) else isWantedAsSteps)
  }

  private def refuseName(name: String): Nothing = {
    val known = moduleOutputs
    val parent = name.split('.').inits.map(_.mkString(".")).find(known.contains).get
    val siblings = known.keys.toSeq.filter { other =>
      other.nonEmpty && other.split('.').init.mkString(".") == parent
    }
    val hint = if (siblings.isEmpty) "" else s"It has ${Messages.listed(siblings, 20)}; "
    throw new IllegalArgumentException(
      s"The network has no layer '$name'. ${hint}describe lists every name.")
  }
}

/** The dotted names of modules and parameters, and the names of inputs. */
private[firesteel] object Names {

  /** The name of the outermost module. */
  val Whole: String = ""

  /** The name of `Graph.input`. */
  val Unnamed: String = ""

  /** Names the unnamed input where a module's name is expected. No module can have this name. */
  val Given: String = "."

  def join(path: String, name: String): String = if (path.isEmpty) name else s"$path.$name"

  /** Whether `name` is `container`, or lies within it. `Whole` counts as containing no other. */
  def within(name: String, container: String): Boolean = s"$name.".startsWith(s"$container.")

  def title(path: String, operator: Operator): String =
    if (path.isEmpty) s"The layer ${operator.kind}" else s"The layer '$path' (${operator.kind})"

  def inputTitle(name: String): String =
    if (name == Unnamed) "The network's input" else s"The input '$name'"
}
