package firesteel.objective

import org.apache.spark.ml.linalg.{Vector, Vectors}

import firesteel.data.{Example, LabelledBlock}
import firesteel.nn.Shape

/** A tokenised text, with a vector for each input of the network. Equal tokens make equal texts. */
private[firesteel] final case class TokenisedText(inputs: IndexedSeq[Vector]) {
  def length: Int = inputs.head.size
}

/** A query, a text that matches it, and perhaps one that does not. */
private[firesteel] final case class TextPair(
    query: TokenisedText,
    positive: TokenisedText,
    negative: Option[TokenisedText],
    weight: Double) {
  def texts: Seq[TokenisedText] = Seq(query, positive) ++ negative
}

/**
 * Packs pairs of texts into one example, which the trainer keeps whole. Its inputs have the texts'
 * tokens end to end. Its target has four numbers for each pair: the lengths of the three texts, and
 * the pair's share of the example's weight.
 */
private[firesteel] object TextPairs {
  val MaxPerExample: Int = 2000

  private val NumbersPerPair: Int = 4

  /** Targets are sparse, so an example takes room only for the pairs that it has. */
  val TargetShape: Shape = Shape(NumbersPerPair * MaxPerExample)

  /** The pairs' weights must be above 0. */
  def packed(pairs: Seq[TextPair], heldOut: Boolean): Example = {
    val texts = pairs.flatMap(_.texts)
    val inputs = texts.head.inputs.indices.map { input =>
      Vectors.dense(Array.concat(texts.map(_.inputs(input).toArray): _*))
    }
    val weight = pairs.map(_.weight).sum
    val numbers = pairs.flatMap { pair =>
      pair.texts.map(_.length.toDouble).padTo(NumbersPerPair - 1, 0.0) :+ pair.weight / weight
    }
    val target = Vectors.sparse(TargetShape.size, numbers.indices.toArray, numbers.toArray)
    Example(inputs.toArray, Some(target), weight, heldOut)
  }

  /** The pairs in one row of a block, with weights that add up to `weight`. */
  def unpacked(block: LabelledBlock, row: Int, weight: Double): IndexedSeq[TextPair] = {
    val targets = block.targets(TargetShape)
    // A block that is stored densely has zeros after a row's last pair.
    val layouts = (targets.start(row) until targets.start(row + 1))
      .map(targets.values(_)).grouped(NumbersPerPair).takeWhile(_.head > 0).toVector
    val shares = layouts.map(_.last).sum
    var end = block.inputs.head.start(row)
    def nextText(length: Double): TokenisedText = {
      val start = end
      end += length.toInt
      TokenisedText(block.inputs.indices.map(input =>
        Vectors.dense(block.ids(input).slice(start, end).map(_.toDouble))))
    }
    layouts.map { layout =>
      val texts = layout.init.filter(_ > 0).map(nextText)
      TextPair(texts(0), texts(1), texts.lift(2), weight * layout.last / shares)
    }
  }
}
