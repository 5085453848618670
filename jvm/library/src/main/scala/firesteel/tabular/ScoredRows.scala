package firesteel.tabular

import org.apache.spark.rdd.RDD

import firesteel.data.{Blocks, Example}
import firesteel.nn.Network
import firesteel.nn.io.NetworkWeights
import firesteel.task.{KryoSafe, NetworkSpec, KryoSafeBroadcast}

/** Runs a trained network over labelled rows. */
private[firesteel] object ScoredRows {

  /** Each row with its outputs. */
  def apply(
      network: Network,
      spec: NetworkSpec,
      rows: Iterator[Example]): Iterator[(Example, Array[Double])] =
    Blocks.group(rows, spec.plan, training = false)(_.heapBytes).flatMap { group =>
      val inputs = Blocks.stackInputs(group.map(_.inputs), spec.plan.inputs, spec.precision)
      val outputs = network.run(inputs, training = false).head.toDense.values
      group.iterator.zip(outputs.grouped(spec.outputShape.size))
    }

  /** What `summarise` makes of each task's rows and their outputs, in the partitions' order. */
  def summaries[A](rows: RDD[Example], spec: NetworkSpec, learned: NetworkWeights)(
      summarise: Iterator[(Example, Array[Double])] => A): Seq[A] = {
    val weights = KryoSafeBroadcast.from(rows.context, learned.in(spec.precision))
    // Few tasks, since each starts a network.
    val job = rows.coalesce(rows.context.defaultParallelism).mapPartitions { examples =>
      val network = spec.startInTask()
      network.loadValues(weights.value)
      Iterator(KryoSafe(summarise(ScoredRows(network, spec, examples))))
    }
    try KryoSafe.collect(job).map(KryoSafe.open)
    finally weights.destroy()
  }
}
