package firesteel.connect

import java.util.Optional

import org.apache.spark.ml.classification.{
  FiresteelShim,
  MultilayerPerceptronClassificationModel,
  MultilayerPerceptronClassifier
}
import org.apache.spark.ml.util.{Identifiable, MLWriter}
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.connect.plugin.MLBackendPlugin

/**
 * A Spark Connect plugin that trains Spark's own `MultilayerPerceptronClassifier` on Firesteel's
 * kernels, with no change to the clients. To enable it, name this class in the server's
 * `spark.connect.ml.backend.classes`.
 */
class Plugin extends MLBackendPlugin {
  override def transform(name: String): Optional[String] =
    if (name == classOf[MultilayerPerceptronClassifier].getName)
      Optional.of(classOf[AcceleratedClassifier].getName)
    else Optional.empty()
}

/**
 * Spark's estimator with only its training replaced. It returns Spark's own model class, because
 * that is the only one that Spark Connect will serve to such a client.
 */
private[connect] class AcceleratedClassifier(id: String)
    extends MultilayerPerceptronClassifier(id) {
  def this() = this(Identifiable.randomUID("mlpc"))

  override protected def train(dataset: Dataset[_]): MultilayerPerceptronClassificationModel = {
    val ours = FiresteelShim.copyParams(this, new firesteel.ml.MultilayerPerceptronClassifier(uid))
    dataset.sparkSession.conf.getOption("spark.firesteel.precision").foreach(ours.setPrecision)
    val model = ours.fit(dataset)
    FiresteelShim.withSummary(model.toSpark, model.summary)
  }

  /** Saves as Spark's class, so that the estimator also loads on a server without this plugin. */
  override def write: MLWriter =
    FiresteelShim.copyParams(this, new MultilayerPerceptronClassifier(uid)).write
}
