package firesteel.pretrained

import java.io.IOException

import com.fasterxml.jackson.databind.node.ObjectNode

import firesteel.pretrained.families.{DistilBert, Families, Family, TimmFamily, Vit}
import firesteel.pretrained.files.{Config, ModelFiles, ModelFolder}

/**
 * Reads a published model's `config.json`, and refuses settings that Firesteel does not implement
 * or that contradict each other.
 */
private[firesteel] object ModelConfig {
  import ModelFiles.ConfigJson

  /** In `transformers`, the first key of each pair overrides the second, which is DistilBERT's own. */
  private val DistilBertAliases: Seq[(String, String)] =
    Seq(
      "hidden_size" -> "dim",
      "num_attention_heads" -> "n_heads",
      "num_hidden_layers" -> "n_layers")

  def read(folder: ModelFolder): ModelFiles = {
    val files = new ModelFiles(folder.model, folder.read(Seq(ConfigJson)))
    if (!files.has(ConfigJson) && folder.has(LoraAdapter.Settings))
      LoraAdapter.refuseAlone(folder.model)
    if (!files.has(ConfigJson)) {
      throw new IOException(
        s"The model '${folder.model}' lacks $ConfigJson. Give the folder that save_pretrained wrote.")
    }
    val config = files.json(ConfigJson)
    Families.of(config) match {
      case _: TimmFamily => files.edited(ConfigJson)(resolveTimm(config, _))
      case family =>
        checkTransformers(config, family)
        if (!LoraAdapter.hasHead(folder)) files
        else files.edited(ConfigJson)(_.putPOJO("architectures", Array(family.classifierName)))
    }
  }

  private def checkTransformers(config: Config, family: Family): Unit = {
    KnownKeys.model.check(config, mayIgnore = _ => KnownKeys.isCovered(config))
    if (config.has("id2label"))
      requireAgreement(config, "num_labels", "id2label", config.within("id2label").keys.length)
    family match {
      case distilled: DistilBert =>
        val sizes = Seq(distilled.encoder.width, distilled.encoder.heads, distilled.encoder.depth)
        for (((alias, key), size) <- DistilBertAliases.zip(sizes))
          requireAgreement(config, alias, key, size)
      case vit: Vit =>
        requireAgreement(
          config,
          "head_dim",
          "num_attention_heads",
          vit.encoder.width / vit.encoder.heads)
      case _ =>
    }
  }

  /**
   * Checks a timm config. timm looks for the classes in several places, so they are copied to where
   * `Head` reads them.
   */
  private def resolveTimm(config: Config, resolved: ObjectNode): Unit = {
    val (data, arguments) = (ImageProcessors.timmData(config), config.within("model_args"))
    KnownKeys.timm.check(config, mayIgnore = _ => true)
    KnownKeys.timmData.check(data, mayIgnore = _ => data eq config)
    KnownKeys.timmArguments.check(arguments)
    val classes = config.index("num_classes", data.index("num_classes", ImageNet.Classes))
    requireAgreement(arguments, "num_classes", "num_classes outside model_args", classes)
    resolved.put("num_classes", classes)
    if (!config.has("label_names") && data.has("label_names"))
      resolved.replace("label_names", data.node.get("label_names"))
  }

  private def requireAgreement(config: Config, key: String, other: String, implied: Int): Unit =
    require(
      config.index(key, implied) == implied,
      s"The ${config.source} has ${config.node.get(key)} as its $key, but its $other implies " +
        s"$implied. Make them agree.")
}
