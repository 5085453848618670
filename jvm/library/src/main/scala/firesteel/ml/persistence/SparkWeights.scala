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

  /** Transposing this many rows at a time keeps the accesses to both sides within cache lines. */
  private val RowsAtOnce: Int = 16

  /** The random initial weights that Spark's perceptron has for this seed, rounded to `precision`. */
  def initial(graph: FlatGraph, seed: Long, precision: Precision): NetworkWeights = {
    val random = FiresteelShim.xorShiftRandom(seed)
    // The matrices start as zeros, and a batch norm has its usual initial values.
    val learned = NetworkWeights.initialised(graph, precision, 0L, skipped = matrices(graph).toSet)
    for (matrix <- matrices(graph)) {
      // A matrix has the shape (outputs, inputs), which `Shape` calls channels and pixels.
      val (outputs, inputs) = (matrix.shape.channels, matrix.shape.pixels)
      // Spark draws uniformly from -2.4 to 2.4, and divides by the root of the fan-in.
      def drawn(count: Int): Array[Double] =
        Array.fill(count)((random.nextDouble() * 4.8 - 2.4) / math.sqrt(inputs.toDouble))
      for (first <- 0 until inputs by RowsAtOnce) {
        val rows = Array.fill(RowsAtOnce.min(inputs - first))(drawn(outputs))
        for (output <- 0 until outputs; row <- rows.indices) {
          learned.weights(matrix.offset + output * inputs + first + row) = rows(row)(output)
        }
      }
      learned.weights.put(matrix.offset + matrix.shape.size, drawn(outputs))
    }
    learned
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
    val learned = NetworkWeights(transposed(Values.of(weights), graph, _.shape.pixels), state)
    WeightCheck.checked(learned, graph, runsIn, what.replaceFirst("^The", "the"))
  }

  def fromNetwork(graph: FlatGraph, weights: Values): Array[Double] =
    transposed(weights, graph, _.shape.channels).toDoubles

  private def matrices(graph: FlatGraph): Seq[Slice] =
    graph.weights.slices.filter(_.shape.rank == 2)

  /** Transposes every matrix. `heightOf` gives the number of rows that it has in `source`. */
  private def transposed(
      source: Values,
      graph: FlatGraph,
      heightOf: Slice => Int): Values = {
    val target = Values.zeros(source.length, Precision.Double)
    target.write(0, source)
    for (matrix <- matrices(graph)) {
      val height = heightOf(matrix)
      val offset = matrix.offset
      val width = matrix.shape.size / height
      for (top <- 0 until height by RowsAtOnce; column <- 0 until width) {
        val bottom = height.min(top + RowsAtOnce)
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
