package firesteel.ml

import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.types.StructType

import firesteel.data.{Examples, Source}
import firesteel.ml.persistence.SavedStage
import firesteel.nn.Learned
import firesteel.pretrained.{Blueprint, TextBlueprint, ModelFolder}

/** Fine-tunes a published text model. The label is a string, a boolean, a number, or 0s and 1s. */
final class TextClassifier(override val uid: String)
    extends FineTuner[TextClassifier, TextClassificationModel]
    with TextPairParams {

  def this() = this(Identifiable.randomUID("txtc"))

  def setInputCol(value: String): TextClassifier = withParam(inputCol, value)
  def setPairCol(value: String): TextClassifier = withParam(pairCol, value)
  def setMaxLength(value: Int): TextClassifier = withParam(maxLength, value)

  private[ml] override def checkInputs(schema: StructType): Unit = inputsIn(schema)

  private[ml] override def describe(folder: ModelFolder): Blueprint =
    TextBlueprint.read(folder, embeds = false)

  private[ml] override def examplesOf(
      blueprint: Blueprint,
      table: DataFrame,
      labels: Source): Examples = {
    val inputs = sourcesFor(blueprint.asInstanceOf[TextBlueprint], table, chosenPrecision)
    new Examples(inputs, Some(labels), weightOf(table.schema), skips)
  }

  private[ml] override def model(blueprint: Blueprint, learned: Learned): TextClassificationModel =
    new TextClassificationModel(uid, blueprint.asInstanceOf[TextBlueprint], learned)
}

object TextClassifier extends MLReadable[TextClassifier] {
  override def read: MLReader[TextClassifier] =
    SavedStage.reader(classOf[TextClassifier])(saved =>
      saved.restoreParams(new TextClassifier(saved.uid)))

  override def load(path: String): TextClassifier = super.load(path)
}
