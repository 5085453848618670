package firesteel.tabular

import firesteel.nn.Ensemble
import firesteel.nn.io.NetworkWeights
import firesteel.tabular.encoding.TableEncoding
import firesteel.task.NetworkSpec

/**
 * The default network sizes and solver settings for a table with this many `rows`. Neither the
 * network nor the batch grows beyond a few thousand rows, so a task's memory does not either.
 *
 * The network is an ensemble of `members` small perceptrons. It embeds each number by its rank,
 * which the code calls its place, at several resolutions, which are called levels.
 */
private[firesteel] final class Hyperparameters(
    rows: Long,
    encoding: TableEncoding,
    goal: Goal,
    members: Int) {
  import Hyperparameters._

  private val size = rows.toDouble

  /**
   * How strongly the numbers' embeddings are regularised. With many numbers, or with a label that
   * is nearly always the same, they could otherwise learn single rows by heart.
   */
  private val regularisation: Double = {
    val forNumbers = (encoding.places / PlacesWithoutPenalty).max(1)
    (forNumbers * math.sqrt(goal.dilution)).min(MaxRegularisation)
  }

  /** Stronger regularisation also takes fewer and narrower embeddings of each number. */
  val architecture: Architecture = Architecture(
    members,
    width = 96,
    depth = 3,
    numberWidth = if (regularisation >= 16) 4 else 8,
    categoryWidth = 8,
    levels = if (regularisation >= 16) 2 else if (regularisation >= 4) 3 else 4,
    dropout = 0.1)

  /** A batch grows where a class is rare, so that it holds a few rows of that class. */
  val batchSize: Int = (size / 16).max(32).min(64 * goal.dilution.max(4).min(16)).toInt

  /** A larger table needs fewer epochs, although it still takes more steps in all. */
  val epochs: Int = math.ceil(6000 / math.sqrt(size)).max(4).min(64).toInt

  /**
   * The epochs of a second ensemble for new entities, beside one with `maxIter` epochs for those
   * that return. Much of a full run goes into learning each entity, which it must not do.
   */
  def epochsForNewEntities(maxIter: Int): Int =
    math.ceil(epochs.max(maxIter) / 4.0).toInt.min(maxIter)

  /** Patience is long, because the loss may stand still until the step size has fallen. */
  def patience(epochs: Int): Int = (epochs / 2).max(4)

  /** A larger table has more steps in an epoch, so each step must decay the weights less. */
  val weightDecay: Double = (1.5 / math.sqrt(size)).min(0.06)

  /**
   * A single worker takes every step itself, and spreads the members over its executor's idle
   * cores. For large tables, 0 leaves the number to the trainer.
   */
  val workers: Int = if (rows < 500000) 1 else 0

  /** The factor by which each parameter's step size differs from `stepSize`. */
  def stepFactors(ensemble: Ensemble, inputs: TableEncoding): Map[String, Double] =
    factors(ensemble, inputs).map { case (name, factor) => name -> BaseStepFactor * factor.step }

  /**
   * The factor of the weight decay for each parameter. The solver multiplies a decay by its
   * parameter's step size, so these are divided by the step's factor.
   *
   * @param decayPerStep the step size times the weight decay
   */
  def decayFactors(
      ensemble: Ensemble,
      inputs: TableEncoding,
      decayPerStep: Double): Map[String, Double] =
    factors(ensemble, inputs).map { case (name, factor) =>
      name -> factor.decay.min(MaxDecayPerStep / (BaseStepFactor * decayPerStep)) / factor.step
    }

  /**
   * The factors for each parameter. The finer levels of a number's embedding learn more slowly and
   * decay faster, so they keep only the detail that many rows agree on.
   */
  private def factors(ensemble: Ensemble, inputs: TableEncoding): Map[String, Factors] = {
    val curves = ensemble.usedLevels.map { level =>
      // From one level to the next, the step halves and the decay grows fourfold.
      val (step, decay) = (0.2 / (1 << level), regularisation * (2 << 2 * level))
      Ensemble.level(level) -> Factors(step, decay)
    }
    val layers = (0 to ensemble.depth).flatMap { layer =>
      val step = 1 / math.sqrt(ensemble.inputsOf(layer).toDouble)
      Seq(
        Ensemble.weight(layer) -> Factors(step, decay = 1),
        Ensemble.bias(layer) -> Factors(0.1, decay = 0))
    }
    val dense = (curves ++ layers).toMap + (Ensemble.Scale -> Factors(0.5, decay = 1))
    val tables =
      inputs.tabled.zipWithIndex.map { case (column, at) =>
        s"${TableLayout.Table}$at" -> (if (column.isProse) OfTerms else OfCategories)
      }
    dense.map { case (name, factor) => s"${TableLayout.Ensemble}.$name" -> factor } ++ tables
  }
}

private[firesteel] object Hyperparameters {

  // The defaults of `beta2`, `warmupFraction` and `ensembleSize`.
  val Beta2: Double = 0.95
  val WarmupFraction: Double = 0.1
  val Members: Int = 8

  /**
   * The multiple of Adam's usual step size that suits a weight which is the only input of its sum.
   * A layer divides it by the square root of its number of inputs.
   */
  private val BaseStepFactor: Double = 60

  /** The greatest share of a weight that one step's decay takes. Above 1 it would flip the sign. */
  private val MaxDecayPerStep: Double = 0.5

  /** With more embedded numbers than this, each embedding decays faster. */
  private val PlacesWithoutPenalty: Double = 8
  private val MaxRegularisation: Double = 32

  /** The factors by which the random starting values of embeddings are shrunk. */
  private val InitialCategoryScale: Double = 0.1
  private val InitialTermScale: Double = 0.01

  /** How one parameter's step size and weight decay differ from the solver's. */
  private final case class Factors(step: Double, decay: Double)

  private val OfCategories: Factors = Factors(0.2, decay = 2)

  /** A text's terms together soon tell its row from all others, so each term learns slowly. */
  private val OfTerms: Factors = Factors(0.04, decay = 2)

  /**
   * The weights that training starts from, which predict the label's prior. Embeddings start small,
   * and that of rare categories starts at 0. Row 0 of each embedding table is the one for rare
   * categories.
   */
  def initial(
      network: NetworkSpec,
      encoding: TableEncoding,
      goal: Goal,
      seed: Long): NetworkWeights = {
    val learned = NetworkWeights.initialised(network.graph, network.precision, seed)
    val bias = network.graph.weights.savedSlices.last
    val priors = Array.tabulate(bias.shape.size)(at => goal.prior(at % goal.outputs))
    learned.weights.put(bias.offset, priors)
    for (table <- network.graph.tables) {
      val values = learned.tables(table.index)
      val spread =
        if (encoding.tabled(table.index).isProse) InitialTermScale else InitialCategoryScale
      for (at <- 0 until values.length) {
        values(at) = if (at < table.width) 0 else spread * values(at)
      }
    }
    learned
  }
}
