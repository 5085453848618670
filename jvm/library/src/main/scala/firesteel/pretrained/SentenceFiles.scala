package firesteel.pretrained

import firesteel.Messages
import firesteel.pretrained.files.{Config, KeyRules, ModelFiles, ModelFolder}

/**
 * Reads and checks the files that `sentence-transformers` adds to a model. Its modules are the
 * stages that `modules.json` lists, such as the transformer and its pooling. `embeds` is true when
 * the model is loaded as an embedder, and false for a classifier or a reranker.
 */
private[firesteel] object SentenceFiles {
  val Settings: String = ModelFiles.SentenceConfig
  val ModulesJson: String = ModelFiles.Modules
  val Prompts: String = ModelFiles.Prompts

  private val OlderSettings: Seq[String] =
    Seq("roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
      .map(family => s"sentence_${family}_config.json")

  private val ModuleKeys: Map[String, KeyRules] =
    Map(
      "Pooling" -> KnownKeys.pooling,
      "Dense" -> KnownKeys.dense,
      "Normalize" -> KnownKeys.normalize)

  /**
   * Returns the contents of the files that the stage needs, by name. An embedder needs all of them.
   * A classifier that is built on an embedder's transformer needs only that transformer's settings.
   */
  def read(folder: ModelFolder, embeds: Boolean): Map[String, Array[Byte]] = {
    if (embeds && folder.isUnknown(ModulesJson) && mayHaveModules(folder))
      folder.checkKnown(ModulesJson)
    if (!embeds && needsOnlySettings(folder)) settings(folder, Nil, embeds)
    else if (!folder.has(ModulesJson)) Map.empty
    else {
      val files = new ModelFiles(folder.model, folder.read(Seq(ModulesJson, Prompts)))
      val prompts = files.jsonOrEmpty(Prompts)
      val version = prompts.within("__version__").text("sentence_transformers", "")
      KnownKeys.sentences.check(
        prompts,
        _ => KnownKeys.isCovered(version, KnownKeys.SentencesRelease))
      prompts.refuseNull("model_type")
      val isReranker = !embeds && prompts.text("model_type", "") == "CrossEncoder"
      checkModules(files, embeds, isReranker)
      if (embeds) prompts.expect("model_type", "SentenceTransformer")
      val wanted =
        if (embeds) files.contents ++ modules(folder, files)
        else if (isReranker) files.contents
        else Map.empty[String, Array[Byte]]
      wanted ++ settings(folder, OlderSettings, embeds)
    }
  }

  /** The modules in `modules.json`, each as the name of its class and its entry. */
  def listed(files: ModelFiles): Seq[(String, Config)] =
    files.jsonOrEmpty(ModulesJson).items.map { module =>
      val kind = module.text("type", "")
      (if (kind.startsWith("sentence_transformers.")) kind.split('.').last else kind) -> module
    }

  def configName(module: Config): String = s"${module.text("path", "")}/${ModelFiles.ConfigJson}"

  /** The simple name of the PyTorch class that `key` names, which must be one of the `implemented`. */
  def torchClass(config: Config, key: String, implemented: Seq[String]): String =
    Some(config.text(key, "")).filter(_.startsWith("torch.")).map(_.split('.').last)
      .filter(implemented.contains).getOrElse(config.refuse(key, implemented))

  /**
   * Whether `sentence-transformers` may have saved this model. It saves a transformer without a
   * head, except in a few of its own models.
   */
  private def mayHaveModules(folder: ModelFolder): Boolean =
    folder.model.startsWith("sentence-transformers/") ||
      !ModelFiles.jsonIn(
        folder,
        ModelFiles.ConfigJson).texts("architectures").exists(_.contains("For"))

  /**
   * Whether an offline cache has the settings but no record of `modules.json`. An earlier release
   * of Firesteel left it so for a classifier, which needs nothing more unless it is a reranker.
   */
  private def needsOnlySettings(folder: ModelFolder): Boolean =
    folder.isUnknown(ModulesJson) && folder.has(Settings) &&
      !isScoringTask(ModelFiles.jsonIn(folder, Settings))

  private def isScoringTask(settings: Config): Boolean =
    settings.text("transformer_task", "") == "sequence-classification"

  private def checkModules(files: ModelFiles, embeds: Boolean, isReranker: Boolean): Unit = {
    val (kinds, entries) = listed(files).unzip
    val isImplemented = kinds match {
      case Seq("Transformer", "Pooling", later @ _*) if embeds =>
        later.forall(Set("Dense", "Normalize"))
      case Seq("Transformer", later @ _*) => !embeds && (later.isEmpty || !isReranker)
      case _ => false
    }
    require(
      isImplemented,
      s"The $ModulesJson of '${files.model}' has the types ${Messages.listed(kinds, 10)}. Firesteel " +
        "implements a Transformer and, in an embedder, its Pooling and then Dense and Normalize. " +
        "Use another model.")
    entries.foreach(KnownKeys.module.check(_))
    entries.head.expect("path", "")
    // In Python, a module would replace an earlier one of the same name.
    for (same <-
        entries.filter(_.has("name")).groupBy(_.node.get("name")).values.find(_.length > 1))
      same.head.refuse("name")
  }

  private def modules(folder: ModelFolder, files: ModelFiles): Map[String, Array[Byte]] =
    listed(files).tail.flatMap { case (kind, module) =>
      val isOptional = kind == "Normalize" && module.text("path", "").isEmpty
      val found =
        if (isOptional) Map.empty[String, Array[Byte]] else folder.read(Seq(configName(module)))
      val config = new ModelFiles(folder.model, found).jsonOrEmpty(configName(module))
      ModuleKeys(kind).check(config)
      config.refuseNull("include_prompt")
      if (config.has("activation_function"))
        torchClass(config, "activation_function", SentenceModules.Activations.keys.toSeq)
      found
    }.toMap

  /** Reads and checks the transformer's settings, which may be in a file with an `older` name. */
  private def settings(
      folder: ModelFolder,
      older: Seq[String],
      embeds: Boolean): Map[String, Array[Byte]] = {
    val found = folder.read((Settings +: older).find(folder.has).toSeq).map(Settings -> _._2)
    val config = new ModelFiles(folder.model, found).jsonOrEmpty(Settings)
    val checked = config.copied
    for (key <- Seq("model_args", "model_kwargs") if asksOnlyForFloat(config.within(key)))
      checked.remove(key)
    KnownKeys.transformer.check(new Config(config.source, checked))
    val isReranker = !embeds && isScoringTask(config)
    if (!isReranker) config.expect("transformer_task", "feature-extraction")
    config.expect("module_output_name", if (isReranker) "scores" else "token_embeddings")
    val modalities = config.within("modality_config")
    if (modalities.keys.exists(_ != "text")) config.refuse("modality_config")
    val text = modalities.within("text")
    text.expect("method", "forward")
    text.expect("method_output_name", if (isReranker) "logits" else "last_hidden_state")
    found
  }

  private def asksOnlyForFloat(arguments: Config): Boolean =
    arguments.node.isObject && arguments.keys.forall { key =>
      Set("dtype", "torch_dtype")(key) && arguments.node.get(key).asText == "float32"
    }
}
