package firesteel.pretrained

import java.io.IOException
import java.util.regex.PatternSyntaxException

import firesteel.nn.io.Safetensors.Flat
import firesteel.nn.Slice
import firesteel.nn.tensors.Values
import firesteel.pretrained.families.Family
import firesteel.pretrained.files.{Config, ModelFiles, ModelFolder, StoredTensors}

/**
 * A LoRA adapter that `peft` saved beside a model's weights. It adds the product of two thin
 * matrices to some of them, and replaces others, such as the head's.
 */
private[pretrained] final class Adapter private (
    config: Config,
    family: Family,
    tensors: Map[String, Values]) {
  import Adapter._

  /** By the weight that it changes: the layer's name in `peft`, and whether it is an embedding. */
  private val products: Map[String, (String, Boolean)] = tensors.keys.collect {
    case Factor(layer, kind) =>
      if (!isTarget(layer)) refuse(layer, "target_modules, exclude_modules and layers_to_transform")
      plain(s"$layer.weight") -> ((layer, kind != null))
  }.toMap

  private val replacements: Map[String, Values] = tensors.flatMap {
    case (Factor(_, _), _) => None
    case (name, values) =>
      val isSaved = name.contains(Wrapped) || config.texts("modules_to_save").exists { layer =>
        name.contains(s"$layer.")
      }
      if (!isSaved) refuse(name, "modules_to_save")
      Some(plain(name.replace(Wrapped, ".")) -> values)
  }

  def replaces(slice: Slice): Boolean = replacements.contains(plain(slice.name))

  /** `wanted` holds the base model's values, under their stored names. */
  def mergeInto(wanted: Seq[Flat]): Unit = {
    val names = wanted.flatMap(_.slices).map(slice => plain(slice.name)).toSet
    for (name <-
        (products.keySet ++ replacements.keySet).find(name => !names(name) && !isOfHead(name))) {
      throw new IOException(
        s"The ${config.source} changes '$name', which the model lacks. Put it beside the model " +
          "that it was trained on.")
    }
    for (vector <- wanted; slice <- vector.slices) {
      for (values <- replacements.get(plain(slice.name))) {
        if (values.length != slice.shape.size) misfit(slice)
        vector.values.put(slice.offset, values.toDoubles)
      }
      for ((layer, isEmbedding) <- products.get(plain(slice.name)))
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
      tensors.getOrElse(name, misfit(slice)).toDoubles
    }
    val (down, up) = (factor("A"), factor("B"))
    val (lines, width) = (slice.shape.sizes.head, slice.shape.size / slice.shape.sizes.head)
    // An embedding has a line for each input, and other layers one for each output.
    val (inputs, outputs) = if (isEmbedding) (lines, width) else (width, lines)
    val (inputStep, outputStep) = if (isEmbedding) (width, 1) else (1, width)
    val rank = down.length / inputs
    if (down.length != rank * inputs || up.length != rank * outputs) misfit(slice)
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

  /** `peft` would leave out the tensors of any other layer. */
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

  /** An embedder has no use for these. */
  private def isOfHead(name: String): Boolean =
    (Seq("classifier", "pooler") ++ family.headNames.map(_._2)).exists(head =>
      name.startsWith(s"$head."))

  /** An adapter may have been trained with the head or without, whichever the weights have. */
  private def plain(name: String): String =
    Checkpoint.withPresentNames(family.storedName(name.stripPrefix(family.prefix)))

  private def refuse(name: String, keys: String): Nothing = throw new IllegalArgumentException(
    s"The ${config.source} leaves '$name' out of its $keys, but $FileName has it. Make them agree.")

  private def misfit(slice: Slice): Nothing = throw new IOException(
    s"The tensors that go with the ${config.source} do not fit '${slice.name}', of shape " +
      s"${slice.shape}. Check the model's ${ModelFiles.Main}, and above all its id2label.")
}

private[pretrained] object Adapter {
  val Settings: String = ModelFiles.AdapterConfig
  private val FileName: String = "adapter_model.safetensors"

  private val Factor = """(.+)\.lora_(embedding_)?[AB](?:\.weight)?""".r

  /** It marks the whole weights of a layer that also has factors. */
  private val Wrapped: String = ".base_layer."

  def in(folder: ModelFolder, family: Family): Option[Adapter] =
    Some(Settings).filter(folder.has).map(ModelFiles.jsonIn(folder, _)).map { config =>
      // First, since another kind has keys of its own.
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
      new Adapter(config, family, tensors)
    }

  /** Whether the folder has an adapter that brings a head for whole rows. */
  def hasHead(folder: ModelFolder): Boolean = {
    val config = ModelFiles.jsonIn(folder, Settings)
    config.text("task_type", "SEQ_CLS") == "SEQ_CLS" &&
    config.texts("modules_to_save").contains("classifier")
  }

  def refuseAlone(model: String): Nothing = throw new IOException(
    s"The model '$model' is an adapter without its base model. Copy that model's files beside its " +
      s"$Settings, or save what peft's merge_and_unload gives.")
}
