package firesteel.nn.plan

import firesteel.nn.{Parameter, Shape}
import firesteel.nn.tensors.{Element, Kernel}

/** All that the planner knows of a layer or a join. */
private[firesteel] trait Operator {

  /** Its name in messages and tables. */
  def kind: String

  def reads: Reading = Reading.Floats

  def onSteps: OnSteps = OnSteps.Refuses

  /** Throws `IllegalArgumentException`, saying what it needs, if the shapes do not suit. */
  def bind(inputs: Seq[Shape]): Signature
}

/** What an operator does with a sequence. It is bound to the shape of one step. */
private[firesteel] sealed trait OnSteps

private[firesteel] object OnSteps {
  case object Refuses extends OnSteps

  /** It takes each step as it would a row. */
  case object Passes extends OnSteps

  /** It needs a sequence, and gives as many steps. */
  case object Reads extends OnSteps

  /** It needs a sequence, and gives one vector. */
  case object Pools extends OnSteps
}

/** What an operator takes. */
private[firesteel] sealed abstract class Reading(val element: Element)

private[firesteel] object Reading {
  case object Floats extends Reading(Element.Floats)
  case object Ids extends Reading(Element.Ids)

  /** Any number of ids in each row. */
  case object IdSequences extends Reading(Element.Ids)
}

/**
 * An operator on inputs of known shapes.
 *
 * @param kernel none for a layer that runs in the JVM
 * @param absorbed the form in which the kernel before it may take it in
 * @param random whether its training passes depend on the seed
 * @param poolsMoments whether its state is the means, the variances and the count of an epoch's
 *   values, which pool exactly across workers
 * @param steps how many it makes of each row, if it makes a sequence of what was none
 * @param maxSteps the longest sequence that it takes
 * @param sharedAs the path of its parameters, if other operators have the same ones
 * @param drawsState whether its state is a random draw, which a mean over workers would not be
 * @param recurs whether a step waits for the one before, so that only many rows make a large
 *   product
 */
private[firesteel] final case class Signature(
    output: Shape,
    kernel: Option[Kernel] = None,
    parameters: Seq[Parameter] = Nil,
    state: Seq[Parameter] = Nil,
    table: Option[TableShape] = None,
    absorbed: Option[Kernel] = None,
    random: Boolean = false,
    poolsMoments: Boolean = false,
    steps: Option[Int] = None,
    maxSteps: Int = Int.MaxValue,
    sharedAs: Option[String] = None,
    drawsState: Boolean = false,
    recurs: Boolean = false)
