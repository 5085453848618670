package firesteel.pretrained

import java.io.IOException
import java.util.regex.PatternSyntaxException

import firesteel.nn.io.Safetensors.Flat
import firesteel.nn.Slice
import firesteel.nn.tensors.Values
import firesteel.pretrained.families.Family
import firesteel.pretrained.files.{Config, ModelFiles, ModelFolder, StoredTensors}

/**
 * A LoRA adapter that `peft` has saved beside a model's weights. It is merged into those weights as
 * they are read: some get the product of two low-rank matrices added, and others, such as the
 * head's, are replaced.
 */
private[pretrained] final class LoraAdapter private (
    config: Config,
    family: Family,
    tensors: Map[String, Values]) {
  import LoraAdapter._

  /**
   * For each weight that gets a low-rank update: the name of its layer in `peft`, and whether that
   * layer is an embedding.
   */
  private val lowRankUpdates: Map[String, (String, Boolean)] = tensors.keys.collect {
    case Factor(layer, kind) =>
      if (!isTarget(layer)) refuse(layer, "target_modules, exclude_modules and layers_to_transform")
      canonicalName(s"$layer.weight") -> ((layer, kind != null))
  }.toMap

  /** The tensors that the adapter replaces completely, by the names of the weights. */
  private val replacements: Map[String, Values] = tensors.flatMap {
    case (Factor(_, _), _) => None
    case (name, values) =>
      val isSaved = name.contains(BaseLayer) || config.texts("modules_to_save").exists { layer =>
        name.contains(s"$layer.")
      }
      if (!isSaved) refuse(name, "modules_to_save")
      Some(canonicalName(name.replace(BaseLayer, ".")) -> values)
  }

  def replaces(slice: Slice): Boolean = replacements.contains(canonicalName(slice.name))

  /** Applies the adapter to `wanted`, which holds the base model's weights under their stored names. */
  def mergeInto(wanted: Seq[Flat]): Unit = {
    val names = wanted.flatMap(_.slices).map(slice => canonicalName(slice.name)).toSet
    for (name <-
        (lowRankUpdates.keySet ++ replacements.keySet).find(name =>
          !names(name) && !belongsToHead(name))) {
      throw new IOException(
        s"The ${config.source} changes '$name', which the model lacks. Put it beside the model " +
          "that it was trained on.")
    }
    for (vector <- wanted; slice <- vector.slices) {
      for (values <- replacements.get(canonicalName(slice.name))) {
        if (values.length != slice.shape.size) refuseShape(slice)
        vector.values.put(slice.offset, values.toDoubles)
      }
      for ((layer, isEmbedding) <- lowRankUpdates.get(canonicalName(slice.name)))
        addProduct(layer, isEmbedding, slice, vector.values)
    }
  }

  private def addProduct(
      layer: String,
      isEmbedding: Boolean,
      slice: Slice,
      target: Values): Unit = {
    def factor(letter: String): Array[Double] = {
      val name =
        if (isEmbedding) s"$layer.lora_embedding_$letter" else s"$layer.lora_$letter.weight"
      tensors.getOrElse(name, refuseShape(slice)).toDoubles
    }
    val (down, up) = (factor("A"), factor("B"))
    val (rows, width) = (slice.shape.sizes.head, slice.shape.size / slice.shape.sizes.head)
    // The weight of an embedding has a row for each input, and that of other layers a row for each
    // output.
    val (inputs, outputs) = if (isEmbedding) (rows, width) else (width, rows)
    val (inputStep, outputStep) = if (isEmbedding) (width, 1) else (1, width)
    val rank = down.length / inputs
    if (down.length != rank * inputs || up.length != rank * outputs) refuseShape(slice)
    val scale = alpha(layer) / (if (config.flag("use_rslora", false)) math.sqrt(rank.toDouble)
                                else rank.toDouble)
    for (output <- 0 until outputs) {
      val sums = new Array[Double](inputs)
      for (inner <- 0 until rank; input <- 0 until inputs)
        sums(input) += up(output * rank + inner) * down(inner * inputs + input)
      for (input <- 0 until inputs)
        target(slice.offset + output * outputStep + input * inputStep) += scale * sums(input)
    }
  }

  private def alpha(layer: String): Double = {
    val patterns = config.within("alpha_pattern")
    patterns.keys.find(key => matches(layer, s"(.*\\.)?($key)", "alpha_pattern"))
      .fold(config.number("lora_alpha", 8))(patterns.number(_, 8))
  }

  /** Whether the adapter's config selects this layer. `peft` ignores the tensors of any other. */
  private def isTarget(layer: String): Boolean = {
    def isIn(key: String): Boolean =
      if (config.node.path(key).isTextual) matches(layer, config.text(key, ""), key)
      else config.texts(key).exists(name => s".$layer".endsWith(s".$name"))
    val listed = config.within("layers_to_transform")
    val numbers = (if (listed.node.isInt) Seq(listed) else listed.items).map(_.node.asText)
    if (listed.node.isValueNode && !listed.node.isInt && !listed.node.isNull)
      config.refuse("layers_to_transform")
    val takesAny = config.node.path("target_modules").asText == "all-linear"
    (takesAny || isIn("target_modules")) && !isIn("exclude_modules") &&
    (numbers.isEmpty || layer.split('.').find(_.forall(_.isDigit)).exists(numbers.contains))
  }

  private def matches(layer: String, pattern: String, key: String): Boolean =
    try layer.matches(pattern)
    catch { case _: PatternSyntaxException => config.refuse(key) }

  /** An embedder has no head, so it may ignore the adapter's changes to one. */
  private def belongsToHead(name: String): Boolean =
    (Seq("classifier", "pooler") ++ family.headNames.map(_._2)).exists(head =>
      name.startsWith(s"$head."))

  /**
   * A weight's name without the backbone's prefix. An adapter's names have that prefix only if it
   * was trained with a head, whatever the base model's file has.
   */
  private def canonicalName(name: String): String =
    PretrainedWeights.withPresentNames(family.storedName(name.stripPrefix(family.prefix)))

  private def refuse(name: String, keys: String): Nothing = throw new IllegalArgumentException(
    s"The ${config.source} leaves '$name' out of its $keys, but $FileName has it. Make them agree.")

  private def refuseShape(slice: Slice): Nothing = throw new IOException(
    s"The tensors that go with the ${config.source} do not fit '${slice.name}', of shape " +
      s"${slice.shape}. Check the model's ${ModelFiles.ConfigJson}, and above all its id2label.")
}

private[pretrained] object LoraAdapter {
  val Settings: String = ModelFiles.AdapterConfig
  private val FileName: String = "adapter_model.safetensors"

  /** Matches the name of a low-rank matrix, and captures its layer and whether that is an embedding. */
  private val Factor = """(.+)\.lora_(embedding_)?[AB](?:\.weight)?""".r

  /** This part of a name marks the full weights of a layer that also has low-rank factors. */
  private val BaseLayer: String = ".base_layer."

  /** Reads the adapter in the folder, if there is one. */
  def in(folder: ModelFolder, family: Family): Option[LoraAdapter] =
    Some(Settings).filter(folder.has).map(ModelFiles.jsonIn(folder, _)).map { config =>
      // This is checked first, because another kind of adapter has keys that we do not know.
      config.expect("peft_type", "LORA")
      KnownKeys.adapter.check(config)
      if (!folder.has(FileName)) {
        throw new IOException(
          s"The model '${folder.model}' has an $Settings, but no $FileName, and pickled weights " +
            "are never read. Load it in Python and save it again, which writes safetensors.")
      }
      val tensors = StoredTensors.whole(folder, FileName).map { case (name, values) =>
        name.stripPrefix("base_model.model.") -> values
      }
      new LoraAdapter(config, family, tensors)
    }

  /** Whether the folder has an adapter that brings a head for sequence classification. */
  def hasHead(folder: ModelFolder): Boolean = {
    val config = ModelFiles.jsonIn(folder, Settings)
    config.text("task_type", "SEQ_CLS") == "SEQ_CLS" &&
    config.texts("modules_to_save").contains("classifier")
  }

  def refuseAlone(model: String): Nothing = throw new IOException(
    s"The model '$model' is an adapter without its base model. Copy that model's files beside its " +
      s"$Settings, or save what peft's merge_and_unload gives.")
}
