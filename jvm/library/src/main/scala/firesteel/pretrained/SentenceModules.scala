package firesteel.pretrained

import firesteel.Messages
import firesteel.nn._

/** What a model of `sentence-transformers` does around its transformer. Any other takes the mean. */
private[firesteel] final class SentenceModules(files: ModelFiles) {
  import SentenceModules._

  private val modules: Seq[(String, Config)] = listed(files)
  private val prompts: Config = files.jsonOrEmpty(Prompts)

  modules.map(_._1) match {
    case Seq() =>
    case Seq("Transformer", "Pooling", later @ _*) if later.forall(Set("Dense", "Normalize")) =>
      modules.head._2.expect("path", "")
    case kinds =>
      throw new IllegalArgumentException(
        s"The model '${files.model}' has the modules ${Messages.listed(kinds, 10)}. Firesteel " +
          "implements a Transformer and its Pooling, and then Dense and Normalize. Use another model.")
  }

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

  /** That of this name, or else the model's default. */
  def prompt(name: Option[String]): String =
    name.orElse(Some(prompts.text("default_prompt_name", "")).filter(_.nonEmpty)).fold("") { own =>
      val all = prompts.within("prompts")
      def known: String = if (all.keys.isEmpty) "none" else Messages.listed(all.keys, 20)
      require(
        all.has(own),
        s"The model '${files.model}' has no prompt '$own'. It has $known. Or set prompt to the text itself.")
      all.text(own, "")
    }

  private def configOf(module: Config): Config = files.json(configName(module))
}

private[firesteel] object SentenceModules {
  val Settings: String = "sentence_bert_config.json"
  private val Listing: String = "modules.json"
  private val Prompts: String = "config_sentence_transformers.json"

  /** @param flag its name in the older format, where this is also the order of joining */
  private final case class Mode(name: String, flag: String, how: String)

  private val Modes: Seq[Mode] = Seq(
    Mode("cls", "cls_token", "first"),
    Mode("max", "max_tokens", "max"),
    Mode("mean", "mean_tokens", "mean"),
    Mode("mean_sqrt_len_tokens", "mean_sqrt_len_tokens", "root"),
    Mode("lasttoken", "lasttoken", "last"))

  private val Activations: Map[String, Module] =
    Map(
      "Tanh" -> Tanh(),
      "Identity" -> Identity(),
      "ReLU" -> ReLU(),
      "GELU" -> GELU(),
      "Sigmoid" -> Sigmoid())

  /** Under its present name. It refuses what would change the tokens. */
  def settings(folder: ModelFolder): Map[String, Array[Byte]] = {
    val older =
      Seq("roberta", "distilbert", "xlm-roberta").map(own => s"sentence_${own}_config.json")
    val found = (Settings +: older).find(folder.has).toSeq
    val files = new ModelFiles(folder.model, folder.read(found).map(Settings -> _._2))
    val own = files.jsonOrEmpty(Settings)
    for (key <- Seq("processing_kwargs", "tokenizer_args", "query_length", "document_length")) {
      if (own.has(key) && own.node.get(key).toString != "{}") own.refuse(key)
    }
    files.contents
  }

  def read(folder: ModelFolder): Map[String, Array[Byte]] = {
    folder.checkKnown(Listing)
    val main = folder.read(Seq(Listing, Prompts))
    val own = listed(new ModelFiles(folder.model, main)).collect {
      case ("Pooling" | "Dense", module) => configName(module)
    }
    main ++ folder.read(own)
  }

  private def listed(files: ModelFiles): Seq[(String, Config)] =
    files.jsonOrEmpty(Listing).items.map { module =>
      val kind = module.text("type", "")
      (if (kind.startsWith("sentence_transformers.")) kind.split('.').last else kind) -> module
    }

  private def configName(module: Config): String = s"${module.text("path", "")}/${ModelFiles.Main}"
}
