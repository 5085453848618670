package firesteel.tabular

import firesteel.nn.Ensemble
import firesteel.nn.io.NetworkWeights
import firesteel.tabular.encoding.TableEncoding
import firesteel.task.NetworkSpec

/**
 * The sizes and settings that suit a table of so many `rows`. Neither the network nor the batch
 * grows beyond a few thousand rows, so a task's memory does not either.
 */
private[firesteel] final class Recipe(
    rows: Long,
    encoding: TableEncoding,
    goal: Goal,
    members: Int) {
  import Recipe._

  private val size = rows.toDouble

  /**
   * Many curves, or a label that is nearly always the same, would let the curves learn rows by
   * heart.
   */
  private val crowding: Double =
    ((encoding.places / FreePlaces).max(1) * math.sqrt(goal.dilution)).min(MaxCrowding)

  val architecture: Architecture = Architecture(
    members,
    width = 96,
    depth = 3,
    numberWidth = if (crowding >= 16) 4 else 8,
    categoryWidth = 8,
    levels = if (crowding >= 16) 2 else if (crowding >= 4) 3 else 4,
    dropout = 0.1)

  /** It should hold a few rows of a rare class. */
  val batchSize: Int = (size / 16).max(32).min(64 * goal.dilution.max(4).min(16)).toInt
  val epochs: Int = math.ceil(6000 / math.sqrt(size)).max(4).min(64).toInt

  /** The loss may stand still for long, until the step size falls. */
  def patience(epochs: Int): Int = (epochs / 2).max(4)

  /** An epoch of more rows has more steps, each of which must forget less. */
  val weightDecay: Double = (1.5 / math.sqrt(size)).min(0.06)

  /** One worker takes every step, and has its executor's idle cores for its members. */
  val workers: Int = if (rows < 500000) 1 else 0

  /** Factors of the step size, by parameter. */
  def stepFactors(ensemble: Ensemble, inputs: TableEncoding): Map[String, Double] =
    groups(ensemble, inputs).map { case (name, own) => name -> Pace * own.step }

  /**
   * The solver multiplies a decay by its parameter's step size, which these undo.
   *
   * @param shrinking the step size times the weight decay
   */
  def decayFactors(
      ensemble: Ensemble,
      inputs: TableEncoding,
      shrinking: Double): Map[String, Double] =
    groups(ensemble, inputs).map { case (name, own) =>
      name -> own.decay.min(MaxLoss / (Pace * shrinking)) / own.step
    }

  /** Finer curves learn more slowly and fade faster, so only what many rows agree on stays. */
  private def groups(ensemble: Ensemble, inputs: TableEncoding): Map[String, Group] = {
    val curves = ensemble.usedLevels.map { level =>
      Ensemble.level(level) -> Group(0.2 / (1 << level), decay = crowding * (2 << 2 * level))
    }
    val layers = (0 to ensemble.depth).flatMap { layer =>
      Seq(
        Ensemble.weight(layer) -> Group(
          1 / math.sqrt(ensemble.inputsOf(layer).toDouble),
          decay = 1),
        Ensemble.bias(layer) -> Group(0.1, decay = 0))
    }
    val dense = (curves ++ layers).toMap + (Ensemble.Scale -> Group(0.5, decay = 1))
    val tables =
      inputs.tabled.zipWithIndex.map { case (column, at) =>
        s"${TableLayout.Table}$at" -> (if (column.isProse) OfTerms else OfCategories)
      }
    dense.map { case (name, own) => s"${TableLayout.Ensemble}.$name" -> own } ++ tables
  }
}

private[firesteel] object Recipe {
  val Beta2: Double = 0.95
  val WarmupFraction: Double = 0.1
  val Members: Int = 8

  /** The factor of Adam's usual step size for a weight that is the only input of its sum. */
  private val Pace: Double = 60

  /** The most that one step's decay takes of a weight. Beyond 1, it would flip the sign. */
  private val MaxLoss: Double = 0.5

  /** Beyond so many curves, each fades faster. Those that then keep nothing are left out. */
  private val FreePlaces: Double = 8
  private val MaxCrowding: Double = 32

  private val TableSpread: Double = 0.1
  private val TermSpread: Double = 0.01

  private final case class Group(step: Double, decay: Double)

  private val OfCategories: Group = Group(0.2, decay = 2)

  /** A text's many terms together soon tell its row from all others, so each learns slowly. */
  private val OfTerms: Group = Group(0.04, decay = 2)

  /** It predicts the label's prior. A table's rows are small, and that of rare categories is 0. */
  def initial(network: NetworkSpec, encoding: TableEncoding, goal: Goal, seed: Long): NetworkWeights = {
    val learned = NetworkWeights.initialised(network.graph, network.precision, seed)
    val bias = network.graph.weights.savedSlices.last
    val priors = Array.tabulate(bias.shape.size)(at => goal.prior(at % goal.outputs))
    learned.weights.put(bias.offset, priors)
    for (table <- network.graph.tables) {
      val values = learned.tables(table.index)
      val spread = if (encoding.tabled(table.index).isProse) TermSpread else TableSpread
      for (at <- 0 until values.length) {
        values(at) = if (at < table.width) 0 else spread * values(at)
      }
    }
    learned
  }
}
