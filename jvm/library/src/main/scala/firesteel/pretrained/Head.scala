package firesteel.pretrained

import com.fasterxml.jackson.databind.node.ObjectNode
import org.apache.spark.sql.types._

import firesteel.nn.Shape
import firesteel.objective.Classification
import firesteel.pretrained.families.{Family, TimmFamily}
import firesteel.pretrained.files.Config
import firesteel.tabular.encoding.{Classes, ClassTarget, Flags}
import firesteel.tabular.statistics.ColumnKind

/**
 * Describes the classification head of a published or fine-tuned model: how many logits it gives,
 * and which classes they stand for. Two classes may share one logit, or have one each.
 */
private[firesteel] final case class Head(outputs: Int, target: ClassTarget) {

  /** Whether the head is multi-label, so that each output is a separate yes or no. */
  def isMultiLabel: Boolean = target.isInstanceOf[Flags]

  /** The objective with which the head is trained. */
  def objective(givenWeights: Seq[Double] = Nil): Classification = {
    val classWeights = target.perClass(givenWeights)
    if (isMultiLabel) Classification.ofLabels(Shape(outputs), classWeights)
    else {
      val loss =
        if (outputs == 1) Classification.BinaryCrossEntropy else Classification.CrossEntropy
      Classification(loss, Shape(outputs), smoothing = 0, classWeights)
    }
  }

  /** Turns the result of `scores` into probabilities and a prediction. */
  def decider: Classification = copy(outputs = if (hasMargin) 1 else outputs).objective()

  /**
   * Turns logits into raw scores. Spark's evaluators rank rows by the raw score of the second of
   * two classes, so two logits become their difference.
   */
  def scores: Array[Double] => Array[Double] =
    if (hasMargin) logits => Array(logits(1) - logits(0)) else logits => logits

  private def hasMargin: Boolean = outputs == 2 && !isMultiLabel

  /** Edits a model's `config.json` so that it describes a model with this head. */
  def writeTo(family: Family, config: ObjectNode): Unit = {
    val names = target match {
      case one: Classes => one.names
      case _ => (0 until outputs).map(_.toString)
    }
    config.put(Head.LabelTypeKey, target.dataType.json)
    config.put(Head.PredictsNumbersKey, target.predictsNumbers)
    config.put("problem_type", if (isMultiLabel) Head.MultiLabel else "single_label_classification")
    if (family.isInstanceOf[TimmFamily]) {
      config.put(
        "num_classes",
        outputs).putPOJO("label_names", names.toArray).remove("label_descriptions")
      if (config.has("pretrained_cfg"))
        config.withObject("/pretrained_cfg").put("num_classes", outputs)
      if (config.path("model_args").has("num_classes"))
        config.withObject("/model_args").put("num_classes", outputs)
    } else Head.writeOutputs(family, names, config)
  }
}

private[firesteel] object Head {

  /** Fine-tuning adds these two keys to `config.json`, so that predictions keep the label's type. */
  private val LabelTypeKey: String = "firesteel_label_type"
  private val PredictsNumbersKey: String = "firesteel_predicts_numbers"
  private val MultiLabel: String = "multi_label_classification"

  def isRegression(config: Config): Boolean = config.text("problem_type", "") == "regression"

  /** Edits the `config.json` of a `transformers` model so that its head predicts one number. */
  def writeRegression(family: Family, config: ObjectNode): Unit = {
    Seq(LabelTypeKey, PredictsNumbersKey).foreach(config.remove(_))
    writeOutputs(family, Seq("LABEL_0"), config.put("problem_type", "regression"))
  }

  private def writeOutputs(family: Family, names: Seq[String], config: ObjectNode): Unit = {
    config.putPOJO("architectures", Array(family.classifierName)).put("dtype", "float32")
    Seq("num_labels", "_num_labels", "torch_dtype").foreach(config.remove(_))
    val (byId, byName) = (config.putObject("id2label"), config.putObject("label2id"))
    for ((name, id) <- names.zipWithIndex) {
      byId.put(id.toString, name)
      byName.put(name, id)
    }
  }

  def isFineTuned(config: Config): Boolean = config.has(LabelTypeKey)

  /**
   * The head that the model's `config.json` describes, or None if the model has no classification
   * head.
   */
  def of(family: Family): Option[Head] = {
    val config = family.config
    val names =
      if (family.isInstanceOf[TimmFamily]) {
        val listed = config.within(if (config.has("label_names")) "label_names" else "labels")
        (0 until config.index("num_classes", 0)).map { id =>
          (if (listed.node.isArray) listed.node.path(id) else listed.node.path(id.toString)).asText(
            id.toString)
        }
      } else if (!config.texts("architectures").contains(family.classifierName)) Vector.empty
      else if (!config.has("id2label"))
        (0 until config.size("num_labels", 2)).map(id => s"LABEL_$id")
      else {
        val listed = config.within("id2label")
        listed.keys.indices.map(id => listed.node.path(id.toString).asText(s"LABEL_$id"))
      }
    if (names.isEmpty) None else Some(Head(names.length, targetOf(config, names)))
  }

  private def targetOf(config: Config, names: IndexedSeq[String]): ClassTarget = {
    val problem = config.text("problem_type", "")
    require(
      !isRegression(config) || names.length == 1,
      s"The ${config.source} has regression as its problem_type, with ${names.length} outputs. " +
        "Firesteel implements regression with one output. Use another model.")
    val labelType =
      Some(LabelTypeKey).filter(config.has).map(key => DataType.fromJson(config.text(key, "")))
    if (problem == MultiLabel) Flags(
      labelType.getOrElse(ArrayType(DoubleType)),
      names.map(_ => 0.5),
      if (labelType.isEmpty) names else Nil)
    else {
      val classes = if (names.length == 1) s"not ${names.head}" +: names else names
      val kind = labelType match {
        case Some(BooleanType) => ColumnKind.Flag
        case Some(_: NumericType) => ColumnKind.Code
        case _ => ColumnKind.Text
      }
      val shares = classes.map(_ => 1.0 / classes.length)
      Classes(
        kind,
        labelType.getOrElse(StringType),
        classes,
        shares,
        config.flag(PredictsNumbersKey, false))
    }
  }
}
