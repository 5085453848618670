package firesteel.tabular.encoding

import firesteel.tabular.statistics.{Feature, RowGroups}

/**
 * Decides which traits may have a trend. An entity is a thing with several rows, such as a state,
 * and a trait is a number that differs mostly between entities, such as its population.
 *
 * A trait has only as many independent values as there are entities. Judged by the rows, a few
 * traits would seem to explain every entity's level. Validation cannot catch that, because trends
 * are fit before the folds are held out, and a new entity outside the training range would get a
 * wild prediction. So traits are chosen by forward selection on the entities' means.
 *
 * @param entities the fitted rows, grouped by entity
 * @param terms each feature with its term in the [[AdditiveModel]] of the trends
 * @param numbers the values in the fitted rows of each number that could be a trait
 */
private[encoding] final class EntityTraits(
    entities: RowGroups,
    terms: IndexedSeq[(Feature, AdditiveTerm)],
    numbers: Seq[(Feature, Array[Double])]) {
  import EntityTraits._

  private val rows = entities.ofRow.length

  /** With under two rows for each entity, the rows are nearly independent, and there are none. */
  private val traits: Seq[(Feature, Array[Double])] =
    if (rows < 2 * entities.count) Nil else numbers.filter { case (_, values) => isTrait(values) }
  private val isTraitTerm: Set[Feature] = traits.map(_._1).toSet

  private val curvesOverMeans: Seq[(Feature, Curve)] = traits.flatMap { case (feature, values) =>
    Curve.over(entities.means(values)).map(feature -> _)
  }

  /**
   * The `terms` that may fit `targets`. A trait's term is left out unless the entities' means show
   * its effect, and is held to a straight line unless they show a bend too.
   */
  def supportedTerms(targets: Array[Double]): IndexedSeq[(Feature, AdditiveTerm)] =
    if (traits.isEmpty) terms
    else {
      val isLinear = selected(entities.means(leftByOthers(targets))).isLinear
      terms.flatMap {
        case (feature, curve: Curve) if isTraitTerm(feature) =>
          isLinear.get(feature).map(linear => feature -> (if (linear) curve.straight else curve))
        case other => Some(other)
      }
    }

  /** Whether at least half of the number's variance lies between entities. */
  private def isTrait(values: Array[Double]): Boolean = {
    val means = entities.means(values)
    val within = values.indices.map(row => math.pow(values(row) - means(entities.ofRow(row)), 2))
    within.sum / (rows - entities.count) <= AdditiveModel.variance(values) / 2
  }

  /** What the other terms leave of the targets. One that could learn each entity has no part. */
  private def leftByOthers(targets: Array[Double]): Array[Double] = {
    val others = terms.filterNot(term => isTraitTerm(term._1)).map(_._2).filter {
      case category: GroupMeans => category.groups.count <= entities.count / EntitiesPerTerm
      case _ => true
    }
    AdditiveModel.fit(others.take(AdditiveModel.MaxTerms), targets, maxSweeps = 3).residuals
  }

  /** Adds one trait after another, each the best for what is left, and returns the best stage. */
  private def selected(means: Array[Double]): Selection = {
    def extended(last: Selection): Selection = {
      val best = curvesOverMeans.diff(last.curves).minBy { case (_, curve) =>
        AdditiveModel.fit(Seq(curve), last.model.residuals, maxSweeps = 1).noise
      }
      val curves = last.curves :+ best
      Selection(curves, AdditiveModel.fit(curves.map(_._2), means, start = last.model.fits))
    }
    val most = (entities.count / EntitiesPerTerm).max(1).min(AdditiveModel.MaxTerms)
    Iterator
      .iterate(Selection(Nil, AdditiveModel.fit(Nil, means)))(extended)
      .take(1 + most.min(curvesOverMeans.length))
      .minBy(_.cost)
  }
}

private object EntityTraits {

  /** A fit needs this many entities for each trait, and for each value of a category. */
  private val EntitiesPerTerm: Int = 4

  /** What a trait or a bend must gain. It is about the square of a t-statistic of 3.5. */
  private val Penalty: Double = 12

  /** Some traits, and their model of the entities' means. */
  private final case class Selection(curves: Seq[(Feature, Curve)], model: AdditiveModel) {

    /** For each chosen trait, whether it follows a straight line. */
    val isLinear: Map[Feature, Boolean] = curves.map(_._1).zip(model.fits).collect {
      case (feature, fit: CurveFit) => feature -> fit.isLinear
    }.toMap

    /** An information criterion: -2 log likelihood, plus a penalty for each trait and each bend. */
    def cost: Double = model.residuals.length * math.log(model.noise) +
      Penalty * (curves.length + isLinear.values.count(!_))
  }
}
