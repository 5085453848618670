package firesteel.data

import org.apache.spark.ml.linalg.{Vector, Vectors}

import firesteel.nn.Shape

/**
 * What happens to features on their way into a network.
 *
 * @param shapeParam what sets `shape`, for messages
 * @param resize `none`, `stretch` or `crop`
 * @param means none, one for all channels, or one for each; so too the deviations
 * @param longest for a sequence, the most steps; `shape` is then that of one
 */
private[firesteel] final case class Preparation(
    shape: Shape,
    shapeParam: String,
    resize: String = "none",
    means: Seq[Double] = Nil,
    deviations: Seq[Double] = Nil,
    applyExifOrientation: Boolean = false,
    longest: Option[Int] = None,
    allowsEmpty: Boolean = false) {
  checkLength("channelMean", means)
  checkLength("channelStd", deviations)

  def apply(features: Vector): Vector = {
    InvalidRow.unless(
      features != null,
      "Vectors MUST NOT be Null. Drop the rows that have no features.")
    if (features.size > 0 || !allowsEmpty)
      longest.foreach(SequenceColumn.check(features, shape.size, _))
    InvalidRow.unless(
      longest.nonEmpty || features.size == shape.size,
      s"A row has ${features.size} features, but the network takes ${shape.size}. " +
        s"Every row must fit $shapeParam.")
    if (keepsValues) features else normalised(features.toArray)
  }

  def keepsValues: Boolean = means.isEmpty && deviations.isEmpty

  private def checkLength(param: String, values: Seq[Double]): Unit =
    require(
      values.length <= 1 || values.length == shape.channels,
      s"$param has ${values.length} values, but rows of shape $shape have ${shape.channels} " +
        "channels. Give one value, or one for each channel.")

  private def normalised(values: Array[Double]): Vector =
    byChannel(values)((mean, deviation) => value => (value - mean) / deviation)

  /** The inverse of normalising. */
  def restored(values: Array[Double]): Vector =
    byChannel(values)((mean, deviation) => _ * deviation + mean)

  private def byChannel(values: Array[Double])(changeBy: (
      Double,
      Double) => Double => Double): Vector = {
    val result = new Array[Double](values.length)
    for (channel <- 0 until shape.channels) {
      def own(all: Seq[Double], otherwise: Double): Double =
        if (all.isEmpty) otherwise else all(channel % all.length)
      val change = changeBy(own(means, 0), own(deviations, 1))
      val places =
        if (longest.nonEmpty) channel until values.length by shape.channels
        else channel * shape.pixels until (channel + 1) * shape.pixels
      for (at <- places) result(at) = change(values(at))
    }
    Vectors.dense(result)
  }
}
