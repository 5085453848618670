package firesteel.ml

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.Dataset

import firesteel.ml.params.MultilayerPerceptronSetters
import firesteel.ml.persistence.SparkWeights
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.Node
import firesteel.task.NetworkSpec
import firesteel.train.ProgressReporter

/**
 * What `MultilayerPerceptronClassifier` and `MultilayerPerceptronRegressor` share. For a given
 * seed, they start from the same weights as Spark's perceptron.
 */
private[firesteel] trait MultilayerPerceptronEstimator[E]
    extends NeuralEstimator[E]
    with MultilayerPerceptronSetters[E] {

  /** Nothing is inferred, because the param `layers` gives every size. */
  private[firesteel] final override def inferred(dataset: Dataset[_]): ParamMap = ParamMap.empty

  /** The param `initialWeights`, if it is set, covers every layer. */
  private[firesteel] final override def givenLayers(
      network: NetworkSpec,
      dataset: Dataset[_]): Option[() => Seq[Node]] =
    get(initialWeights).map(_ => () => network.graph.nodes)

  private[firesteel] final override def initial(
      network: NetworkSpec,
      dataset: Dataset[_],
      progress: ProgressReporter): NetworkWeights =
    get(initialWeights).map(_.toArray) match {
      case None => SparkWeights.initial(network.graph, $(seed), network.precision)
      case Some(chosen) =>
        SparkWeights.toNetwork(network.graph, "initialWeights", chosen, network.precision)
    }
}
