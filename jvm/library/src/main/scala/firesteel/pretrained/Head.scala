package firesteel.pretrained

import com.fasterxml.jackson.databind.node.ObjectNode
import org.apache.spark.sql.types._

import firesteel.nn.Shape
import firesteel.objective.Classification
import firesteel.pretrained.families.{Family, TimmFamily}
import firesteel.pretrained.files.Config
import firesteel.tabular.encoding.{Classes, ClassTarget, Flags}
import firesteel.tabular.statistics.ColumnKind

/** What a classifier's `outputs` mean. Two classes may have one logit, or one each. */
private[firesteel] final case class Head(outputs: Int, target: ClassTarget) {
  def hasLabels: Boolean = target.isInstanceOf[Flags]

  /** What the logits are trained for. */
  def objective(givenWeights: Seq[Double] = Nil): Classification = {
    val classWeights = target.perClass(givenWeights)
    if (hasLabels) Classification.ofLabels(Shape(outputs), classWeights)
    else {
      val loss =
        if (outputs == 1) Classification.BinaryCrossEntropy else Classification.CrossEntropy
      Classification(loss, Shape(outputs), smoothing = 0, classWeights)
    }
  }

  /** What reads the `scores`. */
  def decider: Classification = copy(outputs = if (hasMargin) 1 else outputs).objective()

  /** Spark's evaluators rank two classes by the second's raw score, so that is their margin. */
  def scores: Array[Double] => Array[Double] =
    if (hasMargin) logits => Array(logits(1) - logits(0)) else logits => logits

  private def hasMargin: Boolean = outputs == 2 && !hasLabels

  /** Makes a model's `config.json` that of a model with this head. */
  def describe(family: Family, config: ObjectNode): Unit = {
    val names = target match {
      case one: Classes => one.names
      case _ => (0 until outputs).map(_.toString)
    }
    config.put(Head.TypeKey, target.dataType.json)
    config.put(Head.NumbersKey, target.predictsNumbers)
    config.put("problem_type", if (hasLabels) Head.SeveralLabels else "single_label_classification")
    if (family.isInstanceOf[TimmFamily]) {
      config.put(
        "num_classes",
        outputs).putPOJO("label_names", names.toArray).remove("label_descriptions")
      if (config.has("pretrained_cfg"))
        config.withObject("/pretrained_cfg").put("num_classes", outputs)
      if (config.path("model_args").has("num_classes"))
        config.withObject("/model_args").put("num_classes", outputs)
    } else {
      config.putPOJO("architectures", Array(family.classifierName)).put("dtype", "float32")
      Seq("num_labels", "_num_labels", "torch_dtype").foreach(config.remove(_))
      val (byId, byName) = (config.putObject("id2label"), config.putObject("label2id"))
      for ((name, id) <- names.zipWithIndex) {
        byId.put(id.toString, name)
        byName.put(name, id)
      }
    }
  }
}

private[firesteel] object Head {
  private val TypeKey: String = "firesteel_label_type"
  private val NumbersKey: String = "firesteel_predicts_numbers"
  private val SeveralLabels: String = "multi_label_classification"

  def isRegression(config: Config): Boolean = config.text("problem_type", "") == "regression"

  def isFineTuned(config: Config): Boolean = config.has(TypeKey)

  /** None for a model without one. */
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
    val saved = Some(TypeKey).filter(config.has).map(key => DataType.fromJson(config.text(key, "")))
    if (problem == SeveralLabels) Flags(
      saved.getOrElse(ArrayType(DoubleType)),
      names.map(_ => 0.5),
      if (saved.isEmpty) names else Nil)
    else {
      val classes = if (names.length == 1) s"not ${names.head}" +: names else names
      val kind = saved match {
        case Some(BooleanType) => ColumnKind.Flag
        case Some(_: NumericType) => ColumnKind.Code
        case _ => ColumnKind.Text
      }
      val shares = classes.map(_ => 1.0 / classes.length)
      Classes(kind, saved.getOrElse(StringType), classes, shares, config.flag(NumbersKey, false))
    }
  }
}
