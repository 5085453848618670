package firesteel.belief

import firesteel.nn._
import firesteel.nn.plan.Names

/**
 * The networks of stacked Boltzmann machines. Each has the machines' weights in one order, from the
 * lowest up.
 *
 * @param sizes of the visible units, and then of each hidden layer
 */
private[firesteel] final case class MachineStack(sizes: IndexedSeq[Int], gaussian: Boolean) {
  import MachineStack._

  val machines: Range = 0 until sizes.length - 1
  val shapes: Map[String, Shape] = Map(Names.Unnamed -> Shape(sizes.head))

  def path(machine: Int): String = s"machines.$machine"

  /** Trains one machine on the hidden probabilities of those below it. */
  def training(machine: Int, steps: Int, chains: Int): Module =
    Sequential(below(machine) :+ view(machine, "contrast").copy(steps = steps, chains = chains): _*)

  def parametersBelow(machine: Int): Seq[String] =
    for (lower <- 0 until machine; own <- view(lower, "hidden").parameters(Shape(1)))
      yield s"${path(lower)}.${own.name}"

  /** All that a model gives. A sample takes `steps` steps in the top machine. */
  def scoring(steps: Int = 1): Module = {
    val top = machines.last
    def downFrom(machine: Int, name: String, first: Module*): Module =
      Sequential(first ++ (machine to 0 by -1).map(view(_, "visible")): _*).named(name)
    val underTop = below(top).foldLeft(Graph.input)(_.into(_))
    val hidden = underTop.into(view(top, "hidden").named(Hidden))
    Graph(Graph.concat(
      hidden,
      underTop.into(view(top, "freeEnergy").named(FreeEnergy)),
      hidden.into(downFrom(top, Reconstruction)),
      underTop.into(downFrom(top - 1, Sample, view(top, "sample").copy(steps = steps)))))
  }

  private def below(machine: Int): Seq[Module] = (0 until machine).map(view(_, "hidden"))

  private def view(machine: Int, gives: String): Boltzmann =
    Boltzmann(path(machine), sizes(machine), sizes(machine + 1), gaussian && machine == 0, gives)
}

private[firesteel] object MachineStack {
  val Hidden: String = "hidden"
  val FreeEnergy: String = "freeEnergy"
  val Reconstruction: String = "reconstruction"
  val Sample: String = "sample"
}
