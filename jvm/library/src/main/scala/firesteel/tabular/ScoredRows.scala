package firesteel.tabular

import org.apache.spark.rdd.RDD

import firesteel.data.{Blocks, Example}
import firesteel.nn.Network
import firesteel.nn.io.NetworkWeights
import firesteel.task.{KryoSafe, NetworkSpec, KryoSafeBroadcast}

/** Runs a trained network over labelled rows, for calibration and for feature importances. */
private[firesteel] object ScoredRows {

  /** Pairs each row with the network's outputs for it. */
  def apply(
      network: Network,
      spec: NetworkSpec,
      rows: Iterator[Example]): Iterator[(Example, Array[Double])] =
    Blocks.group(rows, spec.plan, training = false)(_.heapBytes).flatMap { group =>
      val inputs = Blocks.stackInputs(group.map(_.inputs), spec.plan.inputs, spec.precision)
      val outputs = network.run(inputs, training = false).head.toDense.values
      group.iterator.zip(outputs.grouped(spec.outputShape.size))
    }

  /** Scores the rows on the executors, and returns one summary for each task, in their order. */
  def summaries[A](rows: RDD[Example], spec: NetworkSpec, learned: NetworkWeights)(
      summarise: Iterator[(Example, Array[Double])] => A): Seq[A] = {
    val weights = KryoSafeBroadcast.from(rows.context, learned.in(spec.precision))
    // Each task must build the network, so there are no more tasks than cores.
    val job = rows.coalesce(rows.context.defaultParallelism).mapPartitions { examples =>
      val network = spec.startInTask()
      network.loadValues(weights.value)
      Iterator(KryoSafe(summarise(ScoredRows(network, spec, examples))))
    }
    try KryoSafe.collect(job).map(KryoSafe.open)
    finally weights.destroy()
  }
}
