package firesteel.docs

import java.lang.reflect.{Constructor, ParameterizedType}
import java.nio.file.{Files, Path, Paths}

import scala.reflect.runtime.{currentMirror, universe}

import org.apache.spark.ml.param.Param
import org.apache.spark.ml.{Estimator, Model, PipelineStage}

import firesteel.ml._
import firesteel.ml.params.ComputeParams

/** Writes docs/params.md from the params that the stages declare. `make format` runs it. */
object ParamsPage {
  val path: Path = Paths.get("docs", "params.md")

  def main(arguments: Array[String]): Unit = Files.writeString(path, text)

  /** The stages in the page's order, each with a link to the page that explains it. */
  private val stages: Seq[Stage] = Seq(
    explainedIn("[Raw tables](tables.md)", classOf[TabularClassifier], classOf[TabularRegressor]),
    explainedIn(
      "[Published models](pretrained.md)",
      classOf[TextEmbedder],
      classOf[ImageEmbedder],
      classOf[TextClassifier],
      classOf[ImageClassifier],
      classOf[TextRegressor],
      classOf[TextEmbedderTuner]),
    explainedIn(
      "[Moving from Spark](moving-from-spark.md)",
      classOf[MultilayerPerceptronClassifier]),
    explainedIn(
      "[Training](training.md)",
      classOf[MultilayerPerceptronRegressor],
      classOf[NetworkClassifier],
      classOf[NetworkRegressor]),
    explainedIn(
      "[Belief networks](belief-networks.md)",
      classOf[RestrictedBoltzmannMachine],
      classOf[DeepBeliefNetwork])).flatten

  private def explainedIn(guide: String, classes: Class[_]*): Seq[Stage] =
    classes.map(stageClass => new Stage(stageClass, guide))

  private val estimators = stages.filter(_.isEstimator)

  /** The params that all estimators have, with one description. Their defaults may differ. */
  private val sharedParams: Seq[ParamRow] = estimators.head.params.filter { param =>
    estimators.forall(_.params.exists(other => other.copy(default = param.default) == param))
  }
  private val sharedNames = sharedParams.map(_.name).toSet

  private val namesWithOwnDefaults = sharedParams.collect {
    case param if !estimators.forall(_.params.contains(param)) => param.name
  }.toSet

  private val SharedLink = "#params-of-every-estimator"

  private val PublishedPrecision =
    " Its `precision` can also be `auto` or `int8`, and is `auto` if the model comes from `pretrained`."

  def text: String = {
    val sections = Seq(introduction, contents, shared) ++ stages.map(section) :+ index
    sections.mkString("", "\n\n", "\n")
  }

  private def introduction: String =
    s"""<!-- Generated from the stages by firesteel.docs.ParamsPage. To update it, run `make format`. -->
       |
       |# Params of every stage
       |
       |This page lists the params of each stage in `firesteel.ml`. They have the same names and defaults in Scala,
       |Java and Python. Set `maxIter`, for example, with `setMaxIter(5)`, or in Python also with the keyword
       |`maxIter=5`. The types are Scala's: in Python an `Array` is a list, and a `Map` is a dict.
       |
       |An estimator has the params in its own section and the [params of every estimator]($SharedLink).
       |The section ends with the model that the estimator fits, which is also where to find the models
       |that `pretrained` returns. If you know a param's name, the [index](#index) tells you which stages have it.
       |
       |You must set `layers`, `network` or `baseModel` if your estimator has it. Any other param whose default is
       |*unset* is optional, or is chosen by `fit`. The estimators for [raw tables](tables.md) and for
       |[fine-tuning](pretrained.md) choose several settings from the data and the model, as their pages describe.""".stripMargin

  private def contents: String = table(
    Seq("Stage", "Its model", "Explained in"),
    stages.map(stage =>
      Seq(stage.link, stage.model.fold("")(model => code(model.name)), stage.guide)))

  private def shared: String = {
    val rows = sharedParams.map { param =>
      if (namesWithOwnDefaults(param.name)) param.copy(default = "by stage") else param
    }
    "## Params of every estimator\n\n" +
      "Where the default is given as \"by stage\", each estimator's section below states it.\n\n" +
      paramTable(rows)
  }

  private def section(stage: Stage): String = {
    val body =
      if (stage.isEstimator) {
        val defaults = stage.params.filter(param => namesWithOwnDefaults(param.name))
        Seq(
          paramTable(stage.params.filterNot(param => sharedNames(param.name))),
          s"It also has the [params of every estimator]($SharedLink), with these defaults: " +
            defaults.map(param => s"${code(param.name)} = ${param.default}").mkString(
              "",
              ", ",
              "."))
      } else Seq(paramTable(stage.params))
    val heading = Seq(s"## ${stage.name}", s"This stage is explained in ${stage.guide}.")
    (heading ++ body ++ stage.model.map(modelSection(stage, _))).mkString("\n\n")
  }

  private def modelSection(estimator: Stage, model: Stage): String =
    if (!stages.exists(_.name == model.name)) ownModelSection(estimator, model)
    else s"`fit` returns a ${model.link}, with this estimator's values for the params that it has."

  private def ownModelSection(estimator: Stage, model: Stage): String = {
    val added = paramsAddedBy(model, estimator)
    s"### ${model.name}\n\n" +
      "The model that `fit` returns keeps the estimator's params, and has setters for " +
      model.paramsWithSetters.map(code).mkString("", ", ", ".") +
      (if (model.instance.asInstanceOf[ComputeParams].scoresPublishedModel) PublishedPrecision
       else "") +
      (if (added.isEmpty) "" else s" Only the model has these params:\n\n${paramTable(added)}")
  }

  private def paramsAddedBy(model: Stage, estimator: Stage): Seq[ParamRow] =
    model.params.filterNot(param => estimator.params.exists(_.name == param.name))

  private def index: String = {
    val ofStages = for (stage <- stages; param <- stage.params) yield {
      val isShared = stage.isEstimator && sharedNames(param.name)
      param.name -> (if (isShared) s"[every estimator]($SharedLink)" else stage.link)
    }
    val ofModels =
      for (stage <- estimators; model <- stage.model.toSeq; param <- paramsAddedBy(model, stage))
        yield param.name -> model.link
    val rows = (ofStages ++ ofModels).distinct.groupBy(_._1).toSeq.sortBy(_._1).map {
      case (name, links) => Seq(code(name), links.map(_._2).mkString(", "))
    }
    "## Index\n\n" + table(Seq("Param", "Stages that have it"), rows)
  }

  private def paramTable(params: Seq[ParamRow]): String = table(
    Seq("Param", "Type", "Default", "Description"),
    params.map(param => Seq(code(param.name), code(param.valueType), param.default, param.doc)))

  private def table(header: Seq[String], rows: Seq[Seq[String]]): String = {
    def line(cells: Seq[String]): String = cells.mkString("| ", " | ", " |")
    (Seq(line(header), "|" + "---|" * header.length) ++ rows.map(line)).mkString("\n")
  }

  private def code(text: String): String = s"`$text`"

  /** A param as the page shows it. The default and the description are Markdown. */
  private final case class ParamRow(name: String, valueType: String, default: String, doc: String)

  private final class Stage(stageClass: Class[_], val guide: String) {
    val name: String = stageClass.getSimpleName
    val link: String = s"[$name](#${name.toLowerCase})"
    val isEstimator: Boolean = classOf[Estimator[_]].isAssignableFrom(stageClass)

    /** A stage declares its params without reading its weights, so nulls can stand in for those. */
    val instance: PipelineStage = {
      val constructor: Constructor[_] = stageClass.getDeclaredConstructors
        .filter(_.getParameterTypes.headOption.contains(classOf[String]))
        .minBy(_.getParameterCount)
      val others = constructor.getParameterTypes.toSeq.tail.map { parameter =>
        if (parameter == classOf[Boolean]) java.lang.Boolean.FALSE else null
      }
      constructor.setAccessible(true)
      constructor.newInstance(Seq[AnyRef](name) ++ others: _*).asInstanceOf[PipelineStage]
    }

    val params: Seq[ParamRow] =
      instance.params.toSeq.map(param => row(instance.getParam(param.name)))

    /** An estimator names its model's class among the type arguments of its superclass. */
    lazy val model: Option[Stage] =
      if (!isEstimator) None
      else
        stageClass.getGenericSuperclass.asInstanceOf[ParameterizedType].getActualTypeArguments
          .collectFirst {
            case argument: Class[_] if classOf[Model[_]].isAssignableFrom(argument) =>
              new Stage(argument, guide)
          }

    def paramsWithSetters: Seq[String] = {
      val methods = stageClass.getMethods.map(_.getName).toSet
      params.map(_.name).filter(param => methods(s"set${param.capitalize}"))
    }

    private def row(param: Param[Any]): ParamRow = {
      val default = instance.getDefault(param).fold("*unset*") { value =>
        code(param.jsonEncode(value).replace(".0E-", "e-").replace(",", ", "))
      }
      // The descriptions of Spark's shared params have no capital and no full stop.
      val sentence = param.doc.capitalize + (if (param.doc.endsWith(".")) "" else ".")
      ParamRow(param.name, valueType(param.name), default, sentence.replaceAll("[|*<]", "\\\\$0"))
    }

    /** The `T` of a `Param[T]`, without packages. Java's reflection would not see an `Int` there. */
    private def valueType(param: String): String = {
      val getter = currentMirror.classSymbol(stageClass).toType.member(universe.TermName(param))
      val asParam = getter.info.finalResultType.baseType(universe.symbolOf[Param[_]])
      asParam.typeArgs.head.toString.replaceAll("""\w+\.""", "").replace(",", ", ")
    }
  }
}
