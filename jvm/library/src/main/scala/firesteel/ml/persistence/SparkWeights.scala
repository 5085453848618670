package firesteel.ml.persistence

import org.apache.spark.ml.classification.FiresteelShim

import firesteel.nn.{Precision, Slice}
import firesteel.nn.io.{WeightCheck, NetworkWeights}
import firesteel.nn.plan.FlatGraph
import firesteel.nn.tensors.Values

/**
 * Converts between the flat `weights` vector of Spark's perceptron and a network's weights.
 *
 * Spark stores each layer's matrix with a row for each input, and a network with a row for each
 * output, so the matrices are transposed. In both, the biases follow the matrix, and then the
 * weights of any batch norm.
 */
private[firesteel] object SparkWeights {

  /** The random initial weights that Spark's perceptron has for this seed. */
  def initial(graph: FlatGraph, seed: Long): NetworkWeights = {
    val random = FiresteelShim.xorShiftRandom(seed)
    val weights = blank(graph).weights.toDoubles
    for (matrix <- matrices(graph)) {
      // A matrix has the shape (outputs, inputs), which `Shape` calls channels and pixels.
      val outputs = matrix.shape.channels
      val inputs = matrix.shape.pixels
      for (index <- 0 until (inputs + 1) * outputs) {
        // Spark draws uniformly from -2.4 to 2.4, and divides by the root of the fan-in.
        val drawn = random.nextDouble() * 4.8 - 2.4
        weights(matrix.offset + index) = drawn / math.sqrt(inputs.toDouble)
      }
    }
    toNetwork(graph, "The weights", weights)
  }

  /**
   * Converts from Spark's order.
   *
   * @param what names the weights in error messages
   * @param runsIn the precision that the values must fit in
   */
  def toNetwork(
      graph: FlatGraph,
      what: String,
      weights: Array[Double],
      runsIn: Precision = Precision.Double): NetworkWeights = {
    require(
      weights.length == graph.weights.length,
      s"$what has ${weights.length} values, but these layers need ${graph.weights.length}.")
    // Spark's vector has no running statistics, so batch norms get their initial ones.
    val state = NetworkWeights.initialised(graph, Precision.Float, 0L, skipped = _ => true).state
    val learned = NetworkWeights(Values.of(transposed(weights, graph, _.shape.pixels)), state)
    WeightCheck.checked(learned, graph, runsIn, what.replaceFirst("^The", "the"))
  }

  def fromNetwork(graph: FlatGraph, weights: Values): Array[Double] =
    transposed(weights.toDoubles, graph, _.shape.channels)

  /** Weights with zero matrices, in which a batch norm has its usual initial values. */
  private def blank(graph: FlatGraph): NetworkWeights =
    NetworkWeights.initialised(graph, Precision.Double, 0L, skipped = matrices(graph).toSet)

  private def matrices(graph: FlatGraph): Seq[Slice] =
    graph.weights.slices.filter(_.shape.rank == 2)

  /** Transposes every matrix. `heightOf` gives the number of rows that it has in `source`. */
  private def transposed(
      source: Array[Double],
      graph: FlatGraph,
      heightOf: Slice => Int): Array[Double] = {
    val target = source.clone()
    for (matrix <- matrices(graph)) {
      val height = heightOf(matrix)
      val offset = matrix.offset
      val width = matrix.shape.size / height
      // Transposing sixteen source rows at a time keeps the accesses to both arrays within cache
      // lines.
      for (top <- 0 until height by 16; column <- 0 until width) {
        val bottom = height.min(top + 16)
        var row = top
        while (row < bottom) {
          target(offset + column * height + row) = source(offset + row * width + column)
          row += 1
        }
      }
    }
    target
  }
}
