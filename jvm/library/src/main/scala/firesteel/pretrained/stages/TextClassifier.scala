package firesteel.ml

import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.types.StructType

import firesteel.data.{Examples, Source}
import firesteel.ml.persistence.SavedStage
import firesteel.nn.io.NetworkWeights
import firesteel.pretrained.{ModelSpec, TextModelSpec}
import firesteel.pretrained.files.ModelFolder
import firesteel.pretrained.stages.TextPairParams

/**
 * Fine-tunes a published text model as a classifier. The label is a string, a boolean, a whole
 * number, or an array of 0s and 1s for several labels.
 */
final class TextClassifier(override val uid: String)
    extends ClassifierTuner[TextClassifier, TextClassificationModel]
    with TextPairParams {

  def this() = this(Identifiable.randomUID("txtc"))

  def setInputCol(value: String): TextClassifier = withParam(inputCol, value)
  def setPairCol(value: String): TextClassifier = withParam(pairCol, value)
  def setMaxLength(value: Int): TextClassifier = withParam(maxLength, value)

  private[firesteel] override def checkInputs(schema: StructType): Unit = inputsIn(schema)

  private[firesteel] override def readSpec(folder: ModelFolder): ModelSpec =
    TextModelSpec.read(folder, embeds = false)

  private[firesteel] override def examplesOf(
      modelSpec: ModelSpec,
      table: DataFrame,
      labels: Source): Examples = {
    val inputs = sourcesFor(modelSpec.asInstanceOf[TextModelSpec], table, chosenPrecision)
    new Examples(inputs, Some(labels), weightOf(table.schema), skips)
  }

  private[firesteel] override def model(
      modelSpec: ModelSpec,
      learned: NetworkWeights): TextClassificationModel =
    new TextClassificationModel(uid, modelSpec.asInstanceOf[TextModelSpec], learned)
}

object TextClassifier extends MLReadable[TextClassifier] {
  override def read: MLReader[TextClassifier] =
    SavedStage.reader(classOf[TextClassifier])(saved =>
      saved.restoreParams(new TextClassifier(saved.uid)).clearDefaultsChosenByFit())

  override def load(path: String): TextClassifier = super.load(path)
}
