package firesteel.pretrained

import firesteel.pretrained.files.ModelFiles

/** What makes a score of a model's one output, as in a `CrossEncoder` or a `transformers` pipeline. */
private[firesteel] object ScoreActivation {
  private val Functions: Map[String, Double => Double] = Map(
    "Identity" -> (value => value),
    "Sigmoid" -> (value => 1 / (1 + math.exp(-value))),
    "Tanh" -> (value => math.tanh(value)))

  private val Key: String = "activation_fn"
  private val Section: String = "sentence_transformers"
  private val OldKey: String = "sbert_ce_default_activation_function"

  def of(files: ModelFiles): Double => Double = {
    val usual = if (Head.isRegression(files.json(ModelFiles.Main))) "Identity" else "Sigmoid"
    Functions(stated(files, Functions.keys.toSeq).getOrElse(usual))
  }

  /** Several outputs have no score, so their activation must be one that their columns show. */
  def check(files: ModelFiles, head: Head): Unit =
    if (head.outputs == 1) of(files)
    else if (!Head.isFineTuned(files.json(ModelFiles.Main)))
      stated(files, Seq("Identity", if (head.hasLabels) "Sigmoid" else "Softmax"))

  /** For a model that gets a new head. */
  def removed(files: ModelFiles): ModelFiles = {
    val plain =
      files.edited(ModelFiles.Main)(config => Seq(Section, OldKey).foreach(config.remove(_)))
    if (files.has(SentenceFiles.Prompts)) plain.edited(SentenceFiles.Prompts)(_.remove(Key))
    else plain
  }

  private def stated(files: ModelFiles, implemented: Seq[String]): Option[String] = {
    val config = files.json(ModelFiles.Main)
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
