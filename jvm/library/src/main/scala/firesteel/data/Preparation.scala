package firesteel.data

import org.apache.spark.ml.linalg.{Vector, Vectors}

import firesteel.nn.Shape

/**
 * The preprocessing of features before they enter a network: a check of their size, resizing if
 * they are images, and normalisation by channel.
 *
 * @param shapeParam the name of the param that sets `shape`, for error messages
 * @param resize `none`, `stretch` or `crop`
 * @param means empty, or one value for all channels, or one for each. The same goes for
 *   `deviations`
 * @param longest for a sequence, the most steps that it may have. `shape` is then the shape of one
 *   step
 * @param allowsEmpty whether a sequence may have no steps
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

  /** Checks a row's features, and normalises them. */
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

  /** Whether there is no normalisation, so that the values pass through unchanged. */
  def keepsValues: Boolean = means.isEmpty && deviations.isEmpty

  private def checkLength(param: String, values: Seq[Double]): Unit =
    require(
      values.length <= 1 || values.length == shape.channels,
      s"$param has ${values.length} values, but rows of shape $shape have ${shape.channels} " +
        "channels. Give one value, or one for each channel.")

  private def normalised(values: Array[Double]): Vector =
    byChannel(values)((mean, deviation) => value => (value - mean) / deviation)

  /** Undoes the normalisation, to bring a reconstruction back to the scale of the features. */
  def restored(values: Array[Double]): Vector =
    byChannel(values)((mean, deviation) => _ * deviation + mean)

  /**
   * Maps each value with its channel's mean and deviation. A sequence holds the channels of each
   * step together, and any other row holds one whole channel after another.
   */
  private def byChannel(values: Array[Double])(changeBy: (
      Double,
      Double) => Double => Double): Vector = {
    val result = new Array[Double](values.length)
    for (channel <- 0 until shape.channels) {
      def ofChannel(all: Seq[Double], otherwise: Double): Double =
        if (all.isEmpty) otherwise else all(channel % all.length)
      val change = changeBy(ofChannel(means, 0), ofChannel(deviations, 1))
      val places =
        if (longest.nonEmpty) channel until values.length by shape.channels
        else channel * shape.pixels until (channel + 1) * shape.pixels
      for (at <- places) result(at) = change(values(at))
    }
    Vectors.dense(result)
  }
}
