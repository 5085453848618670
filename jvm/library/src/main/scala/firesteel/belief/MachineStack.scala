package firesteel.belief

import firesteel.nn._
import firesteel.nn.plan.Names

/**
 * Builds the networks that train and run a stack of Boltzmann machines. All of these networks lay
 * out the machines' weights in the same order, from the bottom up, so they can share one vector.
 *
 * @param sizes the number of visible units, and then the size of each hidden layer
 * @param gaussian whether the visible units are Gaussian rather than Bernoulli
 */
private[firesteel] final case class MachineStack(sizes: IndexedSeq[Int], gaussian: Boolean) {
  import MachineStack._

  val machines: Range = 0 until sizes.length - 1

  /** The shape of the one input that each of these networks has. */
  val shapes: Map[String, Shape] = Map(Names.Unnamed -> Shape(sizes.head))

  /** The prefix of a machine's parameter names. Machines count from 0 at the bottom. */
  def path(machine: Int): String = s"machines.$machine"

  /**
   * The network that trains one machine on the hidden probabilities of those below it.
   *
   * @param steps the Gibbs steps for each gradient
   * @param chains the number of persistent Gibbs chains, or 0 to start a chain from each row
   */
  def training(machine: Int, steps: Int, chains: Int): Module =
    Sequential(below(machine) :+ view(machine, "contrast").copy(steps = steps, chains = chains): _*)

  /** The names of the lower machines' parameters, which are frozen while this one trains. */
  def parametersBelow(machine: Int): Seq[String] =
    for (lower <- 0 until machine; parameter <- view(lower, "hidden").parameters(Shape(1)))
      yield s"${path(lower)}.${parameter.name}"

  /**
   * The network with every output that a model offers. Its sample takes `steps` Gibbs steps in the
   * top machine.
   */
  def scoring(steps: Int = 1): Module = {
    val top = machines.last
    // Runs `first`, and then maps hidden values down to the visible units of the bottom machine.
    def downFrom(machine: Int, name: String, first: Module*): Module =
      Sequential(first ++ (machine to 0 by -1).map(view(_, "visible")): _*).named(name)
    // The input of the top machine.
    val underTop = below(top).foldLeft(Graph.input)(_.into(_))
    val hidden = underTop.into(view(top, "hidden").named(Hidden))
    Graph(Graph.concat(
      hidden,
      underTop.into(view(top, "freeEnergy").named(FreeEnergy)),
      hidden.into(downFrom(top, Reconstruction)),
      underTop.into(downFrom(top - 1, Sample, view(top, "sample").copy(steps = steps)))))
  }

  /** The layers that map a row up to the input of this machine. */
  private def below(machine: Int): Seq[Module] = (0 until machine).map(view(_, "hidden"))

  /**
   * A layer that computes one quantity of a machine. `gives` names that quantity (see
   * [[Boltzmann]]). All layers of one machine share its weights.
   */
  private def view(machine: Int, gives: String): Boltzmann =
    Boltzmann(path(machine), sizes(machine), sizes(machine + 1), gaussian && machine == 0, gives)
}

/** The names of the outputs of the `scoring` network. */
private[firesteel] object MachineStack {
  val Hidden: String = "hidden"
  val FreeEnergy: String = "freeEnergy"
  val Reconstruction: String = "reconstruction"
  val Sample: String = "sample"
}
