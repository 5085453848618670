package firesteel.pretrained

import firesteel.Messages
import firesteel.nn._
import firesteel.pretrained.files.{Config, ModelFiles}

/** What a model of `sentence-transformers` does around its transformer. Any other takes the mean. */
private[firesteel] final class SentenceModules(files: ModelFiles) {
  import SentenceFiles.{Prompts, configName, listed}
  import SentenceModules._

  private val modules: Seq[(String, Config)] = listed(files)
  private val prompts: Config = files.jsonOrEmpty(Prompts)

  if (prompts.has("truncate_dim")) prompts.refuse("truncate_dim")

  private val poolingConfig: Config =
    modules.lift(1).fold(files.jsonOrEmpty("1_Pooling/config.json"))(own => configOf(own._2))

  def poolsPrompts: Boolean = poolingConfig.flag("include_prompt", true)

  def pooling(leftOut: Int): Seq[PooledSteps] = {
    val flagged = Modes.filter(mode => poolingConfig.flag(s"pooling_mode_${mode.flag}", false))
    val named = poolingConfig.texts("pooling_mode").map { name =>
      Modes.find(_.name == name).getOrElse(poolingConfig.refuse("pooling_mode", Modes.map(_.name)))
    }
    poolingConfig.expect("pooling_mode_weightedmean_tokens", "false")
    val ways = (if (named.nonEmpty) named else flagged).map(_.how)
    (if (ways.isEmpty) Seq("mean") else ways).map(PooledSteps(_, leftOut))
  }

  /** The layers after the pooling. */
  def later: Seq[Module] = modules.zipWithIndex.drop(2).flatMap {
    case (("Dense", module), index) =>
      val config = configOf(module)
      config.expect("module_input_name", "sentence_embedding")
      config.expect("use_residual", "false")
      val name = config.text("activation_function", "Tanh").split('.').last
      val activation =
        Activations.getOrElse(name, config.refuse("activation_function", Activations.keys.toSeq))
      Seq(
        Linear(config.size("out_features"), config.flag("bias", true)).named(s"dense$index"),
        activation)
    case _ => Seq(UnitLength())
  }

  /** The folder of each of those that has weights, by its name. */
  def folders: Map[String, String] = modules.zipWithIndex.collect {
    case (("Dense", module), index) =>
      s"dense$index" -> module.text("path", "")
  }.toMap

  private def configOf(module: Config): Config = files.json(configName(module))
}

private[firesteel] object SentenceModules {

  /** @param flag its name in the older format, where this is also the order of joining */
  private final case class Mode(name: String, flag: String, how: String)

  private val Modes: Seq[Mode] = Seq(
    Mode("cls", "cls_token", "first"),
    Mode("max", "max_tokens", "max"),
    Mode("mean", "mean_tokens", "mean"),
    Mode("mean_sqrt_len_tokens", "mean_sqrt_len_tokens", "root"),
    Mode("lasttoken", "lasttoken", "last"))

  val Activations: Map[String, Module] =
    Map(
      "Tanh" -> Tanh(),
      "Identity" -> Identity(),
      "ReLU" -> ReLU(),
      "GELU" -> GELU(),
      "Sigmoid" -> Sigmoid())

  /** The model's prompt of this name, or else its default. */
  def prompt(files: ModelFiles, name: Option[String]): String = {
    val config = files.jsonOrEmpty(SentenceFiles.Prompts)
    val all = config.within("prompts")
    name.orElse(Some(config.text("default_prompt_name", "")).filter(_.nonEmpty)).fold("") {
      chosen =>
        def known: String = if (all.keys.isEmpty) "none" else Messages.listed(all.keys, 20)
        require(
          all.keys.contains(chosen),
          s"The model '${files.model}' has no prompt '$chosen'. Its prompts are $known. Set promptName " +
            "or its default_prompt_name to one of them, or set prompt to the text itself.")
        all.text(chosen, "")
    }
  }
}
