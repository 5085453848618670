package firesteel.train

import firesteel.data.Skipped

/**
 * Counts the rows that a fit does not train on, so that an error can explain why no training or
 * validation rows are left.
 *
 * @param skipped the invalid rows
 * @param heldOut the valid rows that are flagged for validation
 * @param zeroWeight the valid rows that are not flagged, but have a weight of 0
 */
private[train] final case class RowCounts(
    skipped: Skipped = Skipped(),
    heldOut: Long = 0,
    zeroWeight: Long = 0) {

  def add(later: RowCounts): RowCounts =
    RowCounts(skipped.add(later.skipped), heldOut + later.heldOut, zeroWeight + later.zeroWeight)

  def whyNoTraining: String = {
    val flagged = s"$heldOut are flagged for validation: make validationIndicatorCol false in " +
      "the rows to train on."
    val unweighted = s"$zeroWeight have a weight of 0: make weightCol positive in some."
    val causes = Seq(flagged).filter(_ => heldOut > 0) ++
      Seq(unweighted).filter(_ => zeroWeight > 0) ++ skippedExplanation
    if (causes.isEmpty) "Check the source and its filters." else causes.mkString(" ")
  }

  def whyNoValidation: String = {
    val cause =
      if (heldOut > 0) s"The $heldOut that are flagged have a weight of 0: make weightCol positive."
      else "No valid row is flagged: make validationIndicatorCol true in some, or leave it unset."
    (cause +: skippedExplanation).mkString(" ")
  }

  private def skippedExplanation: Seq[String] =
    if (skipped.rows == 0) Nil
    else Seq(s"${skipped.rows} were skipped, the first for this cause: ${skipped.firstCause}")
}
