package firesteel.objective

/**
 * The task of ranking, for each query of some pairs, its positive text above all their other
 * positives and negatives. A query's loss is the cross-entropy of the softmax over those candidates
 * (Henderson et al., 2017).
 *
 * A text that occurs several times is one candidate. A query's candidates leave out the query
 * itself, and the positives of other pairs with the same query, because those are not wrong.
 *
 * Its methods take the embeddings of `texts`, in order, each of length 1.
 *
 * @param scale the factor that turns a cosine similarity into a logit
 */
private[firesteel] final class Ranking(pairs: IndexedSeq[TextPair], scale: Double) {
  private val candidates: IndexedSeq[TokenisedText] = pairs.flatMap(_.texts.tail).distinct
  private val placeOf: Map[TokenisedText, Int] = candidates.zipWithIndex.toMap
  private val rightAnswers: Map[TokenisedText, Set[Int]] =
    pairs.groupBy(_.query).map { case (query, same) =>
      query -> (same.map(pair => placeOf(pair.positive)).toSet ++ placeOf.get(query))
    }

  /** The texts to embed: each pair's query, and then the candidates. */
  val texts: IndexedSeq[TokenisedText] = pairs.map(_.query) ++ candidates

  /** The weighted sum of the queries' losses, and its gradient with respect to each embedding. */
  def lossAndGradient(embeddings: Array[Array[Double]]): (Double, Array[Array[Double]]) = {
    val gradient = embeddings.map(embedding => new Array[Double](embedding.length))
    val losses = pairs.indices.map { query =>
      val scores = new Scores(query, embeddings)
      for (candidate <- candidates.indices) {
        val factor = pairs(query).weight * scale * scores.slope(candidate)
        val place = pairs.length + candidate
        Ranking.addScaled(embeddings(place), factor, gradient(query))
        Ranking.addScaled(embeddings(query), factor, gradient(place))
      }
      pairs(query).weight * scores.loss
    }
    losses.sum -> gradient
  }

  /**
   * The weighted sum of the queries' losses, and the summed weights of those whose positive is
   * among their `best` candidates.
   */
  def lossAndHits(embeddings: Array[Array[Double]], best: Int): (Double, Double) = {
    val (losses, hits) = pairs.indices.map { query =>
      val (scores, weight) = (new Scores(query, embeddings), pairs(query).weight)
      (weight * scores.loss, if (scores.rank <= best) weight else 0.0)
    }.unzip
    losses.sum -> hits.sum
  }

  /** One query's logits. A candidate that is left out has minus infinity. */
  private final class Scores(query: Int, embeddings: Array[Array[Double]]) {
    private val positive: Int = placeOf(pairs(query).positive)
    private val leftOut: Set[Int] = rightAnswers(pairs(query).query) - positive
    private val logits: Array[Double] = Array.tabulate(candidates.length) { candidate =>
      if (leftOut(candidate)) Double.NegativeInfinity
      else scale * Ranking.dot(embeddings(query), embeddings(pairs.length + candidate))
    }
    private val logSum: Double = {
      val largest = logits.reduce(math.max(_, _))
      largest + math.log(logits.map(logit => math.exp(logit - largest)).sum)
    }

    def loss: Double = logSum - logits(positive)

    /** The derivative of `loss` with respect to a candidate's logit. */
    def slope(candidate: Int): Double =
      math.exp(logits(candidate) - logSum) - (if (candidate == positive) 1 else 0)

    /** Ties count against the positive, so a model that embeds all texts alike finds nothing. */
    def rank: Int = logits.count(logit => !(logit < logits(positive)))
  }
}

private object Ranking {
  private def dot(left: Array[Double], right: Array[Double]): Double = {
    var sum = 0.0
    var at = 0
    while (at < left.length) {
      sum += left(at) * right(at)
      at += 1
    }
    sum
  }

  private def addScaled(source: Array[Double], factor: Double, target: Array[Double]): Unit = {
    var at = 0
    while (at < source.length) {
      target(at) += factor * source(at)
      at += 1
    }
  }
}
