package firesteel.pretrained

import firesteel.pretrained.files.ModelFiles

/**
 * The activation that turns a model's single output into its `score`, as a `CrossEncoder` or a
 * `transformers` pipeline chooses it.
 */
private[firesteel] object ScoreActivation {
  private val Functions: Map[String, Double => Double] = Map(
    "Identity" -> (value => value),
    "Sigmoid" -> (value => 1 / (1 + math.exp(-value))),
    "Tanh" -> (value => math.tanh(value)))

  private val Key: String = "activation_fn"
  private val Section: String = "sentence_transformers"
  private val OldKey: String = "sbert_ce_default_activation_function"

  def of(files: ModelFiles): Double => Double = {
    val default =
      if (Head.isRegression(files.json(ModelFiles.ConfigJson))) "Identity" else "Sigmoid"
    Functions(configured(files, Functions.keys.toSeq).getOrElse(default))
  }

  /**
   * Refuses an activation that we would not apply. A model with several outputs has no `score`, so
   * it may name only what `rawPrediction` or `probability` already shows.
   */
  def check(files: ModelFiles, head: Head): Unit =
    if (head.outputs == 1) of(files)
    else if (!Head.isFineTuned(files.json(ModelFiles.ConfigJson)))
      configured(files, Seq("Identity", if (head.isMultiLabel) "Sigmoid" else "Softmax"))

  /** Removes the activation from the files of a model that gets a new head. */
  def removed(files: ModelFiles): ModelFiles = {
    val plain =
      files.edited(ModelFiles.ConfigJson)(config => Seq(Section, OldKey).foreach(config.remove(_)))
    if (files.has(SentenceFiles.Prompts)) plain.edited(SentenceFiles.Prompts)(_.remove(Key))
    else plain
  }

  /** Replaces the activation with `Identity`. A `CrossEncoder` would otherwise apply a sigmoid. */
  def asIdentity(files: ModelFiles): ModelFiles =
    removed(files).edited(ModelFiles.ConfigJson) {
      _.putObject(Section).put(Key, "torch.nn.modules.linear.Identity")
    }

  private def configured(files: ModelFiles, implemented: Seq[String]): Option[String] = {
    val config = files.json(ModelFiles.ConfigJson)
    val places =
      Seq(
        files.jsonOrEmpty(SentenceFiles.Prompts) -> Key,
        config.within(Section) -> Key,
        config -> OldKey)
    places.collectFirst {
      case (place, key) if place.has(key) => SentenceFiles.torchClass(place, key, implemented)
    }
  }
}
