package firesteel.pretrained

import firesteel.nn.Precision
import firesteel.nn.io.Safetensors.Flat
import firesteel.nn.plan.Names
import firesteel.nn.tensors.Values
import firesteel.pretrained.families.Family
import firesteel.pretrained.files.ModelFiles

/**
 * The mean and the standard deviation of a regressor's labels. Its network predicts standardised
 * labels, and these two stay in double, because a float cannot tell timestamps or large sums apart.
 */
private[firesteel] final case class LabelScale(mean: Double, deviation: Double) {
  def standardised(label: Double): Double = (label - mean) / deviation
  def restored(output: Double): Double = mean + deviation * output

  /** Adds this scale to the files that a saved stage keeps. */
  def addedTo(files: ModelFiles): ModelFiles =
    files.edited(LabelScale.FileName)(_.put("mean", mean).put("deviation", deviation))

  /** The same weights, but with a last layer that gives the labels' own units. Only it is copied. */
  def foldedInto(vectors: Seq[Flat]): Seq[Flat] = vectors.flatMap { vector =>
    val (last, others) =
      vector.slices.partition(slice => Names.within(slice.name, s"${Family.Head}.classifier"))
    vector.copy(slices = others) +: last.map { slice =>
      val values = vector.values.slice(slice.offset, slice.shape.size).toDoubles
      val folded =
        if (slice.name.endsWith("bias")) values.map(restored) else values.map(_ * deviation)
      Flat(Seq(slice.copy(offset = 0)), Values(folded, Precision.Float))
    }
  }
}

private[firesteel] object LabelScale {
  val FileName: String = "firesteel_label_scale.json"

  /** A published model has no such file, and gives its labels' own units. */
  def in(files: ModelFiles): LabelScale = {
    val saved = files.jsonOrEmpty(FileName)
    LabelScale(saved.number("mean", 0), saved.number("deviation", 1))
  }
}
