package firesteel.pretrained.families

import firesteel.pretrained.files.Config

/**
 * Finds a model's [[Family]] by the name that its `config.json` gives its architecture. It lists
 * all the architectures of `transformers` and timm that Firesteel supports.
 */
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
    // `auto_map` names Python code that comes with the model, which we never run.
    Seq("auto_map", "quantization_config").filter(config.has).foreach(config.refuse(_))
    val (key, known) =
      if (config.has("architecture")) ("architecture", ofTimm) else ("model_type", ofTransformers)
    known.getOrElse(config.text(key, ""), config.refuse(key, known.keys.toSeq.sorted))(config)
  }
}
