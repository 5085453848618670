package firesteel.pretrained

import firesteel.objective.Objective

/**
 * What a new head is trained for, and how the [[LinearProbe]] that it starts as is fitted.
 *
 * @param inverseL2 the inverse of the L2 penalty, like scikit-learn's `C`, for features whose mean
 *   squared norm is 1
 * @param sampleRows the rows to fit the probe on, if the head is then trained further
 */
private[firesteel] final case class ProbeTask(
    objective: Objective,
    inverseL2: Double,
    sampleRows: Int)

private[firesteel] object ProbeTask {
  def classes(objective: Objective, count: Int): ProbeTask =
    ProbeTask(objective, inverseL2 = 100, sampleRows = (64 * count).max(256))

  /**
   * A ridge regression with an `alpha` of 1, which is the best penalty if the embeddings explain
   * half of the labels' variance. With the classifiers' penalty, it would interpolate a sample that
   * has about as many rows as an embedding has values.
   */
  def number(objective: Objective): ProbeTask =
    ProbeTask(objective, inverseL2 = 0.5, sampleRows = 512)
}
