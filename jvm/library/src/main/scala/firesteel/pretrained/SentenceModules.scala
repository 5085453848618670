package firesteel.pretrained

import firesteel.Messages
import firesteel.nn._
import firesteel.pretrained.files.{Config, ModelFiles}

/**
 * The layers that `sentence-transformers` puts after a model's transformer: pooling, and then any
 * Dense and Normalize modules. A model without such modules gets mean pooling.
 */
private[firesteel] final class SentenceModules(files: ModelFiles) {
  import SentenceFiles.{Prompts, configName, listed}
  import SentenceModules._

  private val modules: Seq[(String, Config)] = listed(files)
  private val prompts: Config = files.jsonOrEmpty(Prompts)

  if (prompts.has("truncate_dim")) prompts.refuse("truncate_dim")

  private val poolingConfig: Config =
    modules.lift(1).fold(files.jsonOrEmpty("1_Pooling/config.json"))(module => configOf(module._2))

  /** Whether pooling includes the tokens of the prompt. */
  def poolsPrompts: Boolean = poolingConfig.flag("include_prompt", true)

  /** The pooling layers, whose results are concatenated. Each skips the first `leftOut` tokens. */
  def pooling(leftOut: Int): Seq[PooledSteps] = {
    val flagged = Modes.filter(mode => poolingConfig.flag(s"pooling_mode_${mode.flag}", false))
    val named = poolingConfig.texts("pooling_mode").map { name =>
      Modes.find(_.name == name).getOrElse(poolingConfig.refuse("pooling_mode", Modes.map(_.name)))
    }
    poolingConfig.expect("pooling_mode_weightedmean_tokens", "false")
    val methods = (if (named.nonEmpty) named else flagged).map(_.method)
    (if (methods.isEmpty) Seq("mean") else methods).map(PooledSteps(_, leftOut))
  }

  def layersAfterPooling: Seq[Module] = modules.zipWithIndex.drop(2).flatMap {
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

  /** The folder that holds the weights of each Dense layer, by the layer's name. */
  def folders: Map[String, String] = modules.zipWithIndex.collect {
    case (("Dense", module), index) =>
      s"dense$index" -> module.text("path", "")
  }.toMap

  private def configOf(module: Config): Config = files.json(configName(module))
}

private[firesteel] object SentenceModules {

  /**
   * A pooling mode.
   *
   * @param name its name in `pooling_mode`
   * @param flag its name in the older format, which has a flag for each mode and concatenates them
   *   in the order of `Modes`
   * @param method its name in [[PooledSteps]]
   */
  private final case class Mode(name: String, flag: String, method: String)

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

  /** The model's prompt with this name. Without a name it is the default prompt, which may be empty. */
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
