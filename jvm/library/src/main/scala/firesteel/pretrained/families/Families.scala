package firesteel.pretrained.families

import firesteel.pretrained.files.Config

/** Every family, by the name that a model's `config.json` gives it. */
private[firesteel] object Families {
  private val ofTransformers: Map[String, Config => Family] = Map(
    "bert" -> (new Bert(_)),
    "distilbert" -> (new DistilBert(_)),
    "roberta" -> (new Roberta(_, "Roberta")),
    "xlm-roberta" -> (new Roberta(_, "XLMRoberta")),
    "mpnet" -> (new Mpnet(_)),
    "resnet" -> (new TransformersResNet(_)),
    "vit" -> (new Vit(_)),
    "dinov2" -> (new Dinov2(_)))

  private val ofTimm: Map[String, Config => Family] =
    TimmResNet.Variants.keys.map(_ -> ((config: Config) => new TimmResNet(config))).toMap ++
      MobileNetV3.Variants.map(_ -> ((config: Config) => new MobileNetV3(config)))

  def of(config: Config): Family = {
    // The first is the model's own code, which is never run.
    Seq("auto_map", "quantization_config").filter(config.has).foreach(config.refuse(_))
    val (key, known) =
      if (config.has("architecture")) ("architecture", ofTimm) else ("model_type", ofTransformers)
    known.getOrElse(config.text(key, ""), config.refuse(key, known.keys.toSeq.sorted))(config)
  }
}
