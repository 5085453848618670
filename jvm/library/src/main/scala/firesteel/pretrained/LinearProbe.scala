package firesteel.pretrained

import java.util.{Arrays, UUID}

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.storage.StorageLevel

import firesteel.data.{Blocks, Example}
import firesteel.ml.scoring.ModelWeights
import firesteel.nn._
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.{FlatGraph, Names}
import firesteel.nn.tensors.Values
import firesteel.pretrained.families.Family
import firesteel.task.{BroadcastRef, KryoSafe, NetworkSpec}
import firesteel.train.CachedRows

/**
 * A linear probe: a logistic or ridge regression on the backbone's embeddings, which becomes the
 * model's new head. The backbone runs once on each row, and the embeddings are cached.
 *
 * The regression sees the embeddings centred, and scaled by one common factor. The head must then
 * do the same. If the family's head has a `dense` layer, that layer standardises the embedding into
 * the nearly linear range of its activation. Otherwise the standardisation is folded into the
 * `classifier`.
 *
 * @param backbone a network whose only output is the backbone's embedding
 * @param learned the model's weights, which the tasks can read until `close`
 * @param inverseL2 as in [[ProbeTask]]
 */
private[firesteel] final class LinearProbe(
    family: Family,
    backbone: NetworkSpec,
    learned: NetworkWeights,
    examples: CachedRows.Rows,
    inverseL2: Double)
    extends AutoCloseable {
  import LinearProbe._

  private val width: Int = backbone.outputShape.size
  private val broadcast: BroadcastRef[NetworkWeights] = BroadcastRef(examples.context, learned)
  private val weights = new ModelWeights(broadcast, Some(UUID.randomUUID), stays = false)
  private val cached = examples
    .mapPartitions(new Embedder(backbone, weights))
    .map(KryoSafe(_))
    .setName("Firesteel embeddings")
    .persist(StorageLevel.MEMORY_AND_DISK)

  private lazy val moments: Moments = {
    val size = width
    val parts = cached.mapPartitions { groups =>
      // These are the sum of each value, then the sum of all squares, and then the count of rows.
      val sums = new Array[Double](size + 2)
      for (group <- groups; Right(example) <- KryoSafe.open(group) if !example.heldOut) {
        val values = example.inputs.head.toArray
        for (at <- values.indices) {
          sums(at) += values(at)
          sums(size) += values(at) * values(at)
        }
        sums(size + 1) += 1
      }
      Iterator(sums)
    }
    val sums = KryoSafe.collect(parts).foldLeft(new Array[Double](size + 2))(_.zip(_).map(pair =>
      pair._1 + pair._2))
    val count = sums.last.max(1)
    val means = sums.take(size).map(_ / count)
    val square = sums(size) / count
    val variance =
      (square - means.map(mean => mean * mean).sum).max(MinVarianceRatio * square) / size
    new Moments(count, means, if (variance > 0) math.sqrt(variance) else 1.0)
  }

  private val linearisation: Option[Linearisation] = family.headActivation.map {
    case Tanh() => new Linearisation(spread = 0.25, centre = 0, math.tanh)
    case _ => new Linearisation(spread = 0.5, centre = 1, math.max(_, 0))
  }

  def module(outputs: Int): Module = Linear(outputs)
  def shapes: Map[String, Shape] = Map(Names.Unnamed -> Shape(width))

  /** The default L2 penalty of the regression. */
  def regParam: Double = width / (inverseL2 * moments.rows)

  /**
   * The training rows, with the regression's features as their inputs. Those are the standardised
   * embeddings, after any activation that the head has.
   */
  def rows: CachedRows.Rows = {
    // The closure must not capture this object.
    val (stats, activation) = (moments, linearisation)
    cached.flatMap(KryoSafe.open(_)).map(_.map { example =>
      val values = example.inputs.head.toArray
      val features = Array.tabulate(values.length) { at =>
        val standard = (values(at) - stats.means(at)) / stats.deviation
        activation.fold(standard)(_(standard))
      }
      example.copy(inputs = Array(Vectors.dense(features)))
    })
  }

  /** Writes weights into the head of `target` that make it compute the `fitted` regression. */
  def writeHead(fitted: NetworkWeights, graph: FlatGraph, target: Values): Unit = {
    def put(name: String, values: Array[Double]): Unit =
      target.put(graph.weights.slices.find(_.name == s"${Family.Head}.$name").get.offset, values)
    for (linear <- linearisation) {
      val factor = linear.spread / moments.deviation
      put(
        "dense.weight",
        Array.tabulate(width * width)(at => if (at % (width + 1) == 0) factor else 0.0))
      put("dense.bias", moments.means.map(linear.centre - factor * _))
    }
    val centres = linearisation.fold(moments.means)(linear => Array.fill(width)(linear.centre))
    val all = fitted.weights.toDoubles
    val (matrix, biases) = all.splitAt(all.length / (width + 1) * width)
    val scaled = matrix.map(_ / linearisation.fold(moments.deviation)(_.spread))
    put("classifier.weight", scaled)
    put(
      "classifier.bias",
      Array.tabulate(biases.length) { output =>
        biases(output) - centres.indices.map(at => centres(at) * scaled(output * width + at)).sum
      })
  }

  override def close(): Unit =
    try cached.unpersist(blocking = false)
    finally broadcast.destroy()
}

private object LinearProbe {

  /** A variance below this fraction of the mean square is only rounding error, and is not scaled up. */
  private val MinVarianceRatio: Double = 1e-8

  private final class Moments(val rows: Double, val means: Array[Double], val deviation: Double)
      extends Serializable

  /**
   * Passes a standardised value through the head's `activation`, scaled by `spread` and shifted to
   * `centre`, where the activation is close to the identity. It then undoes the shift and the
   * scale.
   */
  private final class Linearisation(
      val spread: Double,
      val centre: Double,
      activation: Double => Double)
      extends Serializable {
    def apply(standard: Double): Double = (activation(centre + spread * standard) - centre) / spread
  }

  private type Row = Either[String, Example]

  /** Runs the backbone over a partition, and replaces each example's inputs with its embedding. */
  private final class Embedder(spec: NetworkSpec, weights: ModelWeights)
      extends (Iterator[Row] => Iterator[Vector[Row]])
      with Serializable {

    override def apply(rows: Iterator[Row]): Iterator[Vector[Row]] = {
      lazy val network = weights.startInTask(spec, spec.threads)
      val groups = Blocks.group(rows, spec.plan, training = false)(
        _.fold(_ => 0L, _.heapBytes),
        _.fold(_ => Array.empty, _.inputs))
      groups.map { group =>
        val valid = group.collect { case Right(example) => example }
        lazy val all = {
          val blocks = Blocks.stackInputs(valid.map(_.inputs), spec.plan.inputs, spec.precision)
          network.run(blocks, training = false).head.toDense.values
        }
        val width = spec.outputShape.size
        val embedded = valid.indices.map { row =>
          val vector = Vectors.dense(Arrays.copyOfRange(all, row * width, (row + 1) * width))
          Right(valid(row).copy(inputs = Array(vector)))
        }
        (group.filter(_.isLeft) ++ embedded).toVector
      }
    }
  }
}
