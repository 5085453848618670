package firesteel.pretrained

import java.io.IOException

import com.fasterxml.jackson.databind.node.ObjectNode

import firesteel.pretrained.families.{DistilBert, Families, Family, TimmFamily, Vit}
import firesteel.pretrained.files.{Config, ModelFiles, ModelFolder}

/** Reads and checks a model's `config.json`. */
private[firesteel] object ModelConfig {
  import ModelFiles.Main

  /** `transformers` lets the first of each pair count above DistilBERT's own key. */
  private val DistilBertAliases: Seq[(String, String)] =
    Seq(
      "hidden_size" -> "dim",
      "num_attention_heads" -> "n_heads",
      "num_hidden_layers" -> "n_layers")

  def read(folder: ModelFolder): ModelFiles = {
    val files = new ModelFiles(folder.model, folder.read(Seq(Main)))
    if (!files.has(Main) && folder.has(Adapter.Settings)) Adapter.refuseAlone(folder.model)
    if (!files.has(Main)) {
      throw new IOException(
        s"The model '${folder.model}' lacks $Main. Give the folder that save_pretrained wrote.")
    }
    val config = files.json(Main)
    Families.of(config) match {
      case _: TimmFamily => files.edited(Main)(resolveTimm(config, _))
      case family =>
        checkTransformers(config, family)
        if (!Adapter.hasHead(folder)) files
        else files.edited(Main)(_.putPOJO("architectures", Array(family.classifierName)))
    }
  }

  private def checkTransformers(config: Config, family: Family): Unit = {
    KnownKeys.model.check(config, mayIgnore = _ => KnownKeys.isCovered(config))
    if (config.has("id2label"))
      agree(config, "num_labels", "id2label", config.within("id2label").keys.length)
    family match {
      case distilled: DistilBert =>
        val sizes = Seq(distilled.encoder.width, distilled.encoder.heads, distilled.encoder.depth)
        for (((alias, key), size) <- DistilBertAliases.zip(sizes)) agree(config, alias, key, size)
      case vit: Vit =>
        agree(config, "head_dim", "num_attention_heads", vit.encoder.width / vit.encoder.heads)
      case _ =>
    }
  }

  /** timm looks for the classes in several places. They end up where `Head` reads them. */
  private def resolveTimm(config: Config, resolved: ObjectNode): Unit = {
    val (data, arguments) = (ImageProcessors.timmData(config), config.within("model_args"))
    KnownKeys.timm.check(config, mayIgnore = _ => true)
    KnownKeys.timmData.check(data, mayIgnore = _ => data eq config)
    KnownKeys.timmArguments.check(arguments)
    val classes = config.index("num_classes", data.index("num_classes", ImageNet.Classes))
    agree(arguments, "num_classes", "num_classes outside model_args", classes)
    resolved.put("num_classes", classes)
    if (!config.has("label_names") && data.has("label_names"))
      resolved.replace("label_names", data.node.get("label_names"))
  }

  private def agree(config: Config, key: String, other: String, implied: Int): Unit =
    require(
      config.index(key, implied) == implied,
      s"The ${config.source} has ${config.node.get(key)} as its $key, but its $other implies " +
        s"$implied. Make them agree.")
}
