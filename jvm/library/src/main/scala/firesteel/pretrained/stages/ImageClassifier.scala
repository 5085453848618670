package firesteel.ml

import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.types.StructType

import firesteel.data.{Examples, Source}
import firesteel.ml.persistence.SavedStage
import firesteel.nn.{Module, RandomCrop}
import firesteel.nn.io.NetworkWeights
import firesteel.pretrained.{ImageModelSpec, ModelSpec}
import firesteel.pretrained.files.ModelFolder
import firesteel.pretrained.stages.ImageFineTuningParams

/**
 * Fine-tunes a published image model as a classifier. The label is a string, a boolean, a whole
 * number, or an array of 0s and 1s for several labels.
 */
final class ImageClassifier(override val uid: String)
    extends ClassifierTuner[ImageClassifier, ImageClassificationModel]
    with ImageFineTuningParams {

  def this() = this(Identifiable.randomUID("imgc"))

  def setInputCol(value: String): ImageClassifier = withParam(inputCol, value)
  def setApplyExifOrientation(value: Boolean): ImageClassifier =
    withParam(applyExifOrientation, value)
  def setAugment(value: Boolean): ImageClassifier = withParam(augment, value)

  private[firesteel] override def checkInputs(schema: StructType): Unit = inputsIn(schema)

  private[firesteel] override def readSpec(folder: ModelFolder): ModelSpec =
    ImageModelSpec.read(folder)

  private[firesteel] override def examplesOf(
      modelSpec: ModelSpec,
      table: DataFrame,
      labels: Source): Examples = {
    val inputs = sourcesFor(modelSpec.asInstanceOf[ImageModelSpec], table, chosenPrecision)
    new Examples(inputs, Some(labels), weightOf(table.schema), skips)
  }

  private[firesteel] override def model(
      modelSpec: ModelSpec,
      learned: NetworkWeights): ImageClassificationModel =
    new ImageClassificationModel(uid, modelSpec.asInstanceOf[ImageModelSpec], learned)

  private[firesteel] override def augmentation(isFrozen: Boolean): Option[Module] =
    if (get(augment).getOrElse(!isFrozen)) Some(RandomCrop(least = 0.8).named("augment")) else None
}

object ImageClassifier extends MLReadable[ImageClassifier] {
  override def read: MLReader[ImageClassifier] =
    SavedStage.reader(classOf[ImageClassifier])(saved =>
      saved.restoreParams(new ImageClassifier(saved.uid)).clearDefaultsChosenByFit())

  override def load(path: String): ImageClassifier = super.load(path)
}
