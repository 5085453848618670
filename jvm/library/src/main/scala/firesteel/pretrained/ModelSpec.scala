package firesteel.pretrained

import java.util.UUID

import org.apache.spark.SparkContext
import org.apache.spark.unsafe.types.UTF8String

import firesteel.data.{ImageProcessor, Tokenizer}
import firesteel.nn._
import firesteel.nn.plan.Names
import firesteel.pretrained.families.{
  Dinov2,
  EncoderConfig,
  Families,
  Family,
  ImageFamily,
  TextFamily,
  TimmFamily
}
import firesteel.pretrained.files.{Config, ModelFiles, ModelFolder}
import firesteel.task.BroadcastRef

/**
 * A published model without its weights. From the model's files, it builds the network and the
 * preprocessing of its inputs. Its `family` is the architecture, such as BERT, that its
 * `config.json` names.
 */
private[firesteel] sealed abstract class ModelSpec extends Serializable {
  def files: ModelFiles
  def family: Family

  /** The shapes of the network's inputs, by name. */
  def shapes: Map[String, Shape]

  /** The part of the network that gives the embedding for a classification head. */
  def backbone(training: Boolean): Module

  /** The same model with a new head. */
  def withHead(head: Head): ModelSpec

  /** The files that `savePretrained` writes beside the weights. */
  def exportedFiles: ModelFiles

  final def head: Head = Head.of(family).getOrElse {
    throw new IllegalArgumentException(
      s"The model '${files.model}' has no head that classifies whole rows, going by the " +
        s"architectures or num_classes in its ${ModelFiles.ConfigJson}. Give it one by " +
        "fine-tuning, as the baseModel of a TextClassifier or an ImageClassifier, or use it as an embedder.")
  }

  final def classifier(training: Boolean): Module = Sequential(parts(training): _*)

  /** The backbone and the head. */
  final def parts(training: Boolean): Seq[Module] = {
    val embedding = backbone(training)
    val graph = Module.graph(Sequential(embedding), shapes)
    Seq(embedding, family.head(graph.shapeOf(graph.outputsOf(Names.Whole).head).size, head.outputs))
  }

  protected final def refuseKind(wanted: String, stages: String): Nothing =
    throw new IllegalArgumentException(
      s"The model '${files.model}' does not read $wanted. Use the stages for $stages.")
}

/** A model of text, with its tokenizer and any modules of `sentence-transformers`. */
private[firesteel] final class TextModelSpec(val files: ModelFiles) extends ModelSpec {
  @transient
  override lazy val family: TextFamily = Families.of(files.json(ModelFiles.ConfigJson)) match {
    case text: TextFamily => text
    case _ => refuseKind("text", "images")
  }

  @transient
  lazy val sentences: SentenceModules = new SentenceModules(files)

  private val tokenizerId: UUID = UUID.randomUUID

  @transient
  private var broadcastTokenizer: (SparkContext, Tokenizer) = _

  override def shapes: Map[String, Shape] = Map.empty

  override def backbone(training: Boolean): Module =
    family.backbone(Seq(EncoderConfig.First), training)

  /** The network that embeds texts which start with this prompt. */
  def embedder(prompt: String): Module = Sequential(embedderLayers(prompt, training = false): _*)

  def embedderLayers(prompt: String, training: Boolean): Seq[Module] =
    family.backbone(
      sentences.pooling(tokensLeftOut(prompt)),
      training) +: sentences.layersAfterPooling

  /**
   * The tokens at the start of a text that pooling skips, if it leaves the prompt out. The prompt's
   * final special token does not precede the text, so it is not counted.
   */
  def tokensLeftOut(prompt: String): Int =
    if (prompt.isEmpty || sentences.poolsPrompts) 0 else tokens(prompt, Int.MaxValue).length - 1

  /** The same embedder, whose files no longer name another similarity than the cosine. */
  def withCosineSimilarity: TextModelSpec =
    if (!files.has(SentenceFiles.Prompts)) this
    else
      new TextModelSpec(files.edited(SentenceFiles.Prompts)(_.put("similarity_fn_name", "cosine")))

  /** The same model with a new head, whose one output is a label that `scale` has standardised. */
  def withRegressionHead(scale: LabelScale): TextModelSpec = {
    val base = ScoreActivation.asIdentity(exportedFiles)
    new TextModelSpec(scale.addedTo(base.edited(ModelFiles.ConfigJson)(Head.writeRegression(
      family,
      _))))
  }

  override def withHead(head: Head): TextModelSpec = {
    val base = ScoreActivation.removed(exportedFiles)
    new TextModelSpec(base.edited(ModelFiles.ConfigJson)(head.writeTo(family, _)))
  }

  override def exportedFiles: ModelFiles = exportedFilesFor(maxLength)

  /**
   * The files for `savePretrained`, with `length` as the number of tokens to which texts are
   * truncated.
   */
  def exportedFilesFor(length: Int): ModelFiles = {
    val exported = files.edited(TokenizerFiles.Settings) { settings =>
      TokenizerFiles.prepareForExport(settings, family)
      TokenizerFiles.putInputNames(settings, sendsTypes && family.typeCount > 1)
      settings.put(TokenizerFiles.MaxLengthKey, length)
      settings.put(TokenizerFiles.TruncationSideKey, if (truncatesLeft) "left" else "right")
    }
    // Only an embedder or a CrossEncoder has modules. Two of their settings have moved into the
    // tokenizer's files.
    if (!files.has(SentenceFiles.ModulesJson)) exported.only(_ != SentenceFiles.Settings)
    else exported.edited(SentenceFiles.Settings)(all =>
      Seq("max_seq_length", "do_lower_case").foreach(all.remove(_)))
  }

  /** The number of tokens to which the model's own library truncates a text. */
  def maxLength: Int = {
    val ofTokenizer = tokenizerSettings.number(TokenizerFiles.MaxLengthKey, Double.MaxValue).toInt
    val settings = files.jsonOrEmpty(SentenceFiles.Settings)
    settings.size("max_seq_length", ofTokenizer).min(family.maxLength)
  }

  /** Whether the tokenizer gives token type ids. Without them, both texts of a pair have type 0. */
  def sendsTypes: Boolean =
    tokenizerSettings.texts(TokenizerFiles.InputNamesKey).contains(TokenizerFiles.TypeIdsInput)

  def tokens(text: String): Array[Int] = tokens(text, maxLength)

  /**
   * Refuses a prompt so long that truncation would leave nothing of the text. The two texts of a
   * pair get half of the length each.
   */
  def checkPromptFits(prompt: String, length: Int, isPair: Boolean): Unit = if (prompt.nonEmpty) {
    val needed = tokens(prompt, Int.MaxValue).length - tokens("", Int.MaxValue).length
    val special =
      tokenizer(UTF8String.EMPTY_UTF8, if (isPair) UTF8String.EMPTY_UTF8 else null, Int.MaxValue)
    require(
      needed < (length - special.ids.length) / (if (isPair) 2 else 1),
      s"The prompt has $needed tokens, which leaves no room for a text within the maxLength of " +
        s"$length (max_seq_length or model_max_length in the model's files). Shorten the prompt, or " +
        "raise maxLength.")
  }

  /** A tokenizer for this context's tasks. Its file is broadcast once, and not sent with each task. */
  def tokenizerIn(context: SparkContext): Tokenizer = synchronized {
    if (broadcastTokenizer == null || (broadcastTokenizer._1 ne context)) {
      val json = BroadcastRef(context, files.bytes(TokenizerFiles.TokenizerJson))
      broadcastTokenizer =
        context -> new Tokenizer(tokenizerId, truncatesLeft, () => json.value)
    }
    broadcastTokenizer._2
  }

  private def tokenizerSettings: Config = files.jsonOrEmpty(TokenizerFiles.Settings)

  private def truncatesLeft: Boolean = {
    tokenizerSettings.expect(TokenizerFiles.TruncationSideKey, "left", "right")
    tokenizerSettings.text(TokenizerFiles.TruncationSideKey, "right") == "left"
  }

  private def tokenizer: Tokenizer = {
    val json = files.bytes(TokenizerFiles.TokenizerJson)
    new Tokenizer(tokenizerId, truncatesLeft, () => json)
  }

  private def tokens(text: String, limit: Int): Array[Int] =
    tokenizer(UTF8String.fromString(text), null, limit).ids
}

private[firesteel] object TextModelSpec {

  /**
   * Reads a text model's files. `embeds` is true for an embedder, which also needs the modules of
   * `sentence-transformers`.
   */
  def read(folder: ModelFolder, embeds: Boolean): TextModelSpec = {
    // These are read first, because a model that we refuse for its modules may have no config.json.
    val sentences = SentenceFiles.read(folder, embeds)
    val main = ModelConfig.read(folder)
    val family = new TextModelSpec(main).family
    val sentenceSettings =
      new ModelFiles(folder.model, sentences).jsonOrEmpty(SentenceFiles.Settings)
    val tokenizer =
      TokenizerFiles.read(folder, family, sentenceSettings.flag("do_lower_case", false))
    val files = new ModelFiles(folder.model, main.contents ++ sentences ++ tokenizer)
    if (embeds && !files.has(SentenceFiles.ModulesJson)) checkMeanPooling(folder, files)
    val modelSpec = new TextModelSpec(files)
    val special = TokenizerFiles.reportingDamage(folder.model)(modelSpec.tokens("", Int.MaxValue))
    require(
      special.length >= 2,
      s"The post_processor in the ${TokenizerFiles.TokenizerJson} of '${folder.model}' does not put a token " +
        "before and after each text, as this family needs. Fix it, or set the model's tokenizer_class.")
    modelSpec
  }

  /**
   * For a model without modules, `sentence-transformers` takes the mean over the tokens of the
   * plain text, as we do. This refuses the two kinds of model for which it does something else.
   */
  private def checkMeanPooling(folder: ModelFolder, files: ModelFiles): Unit = {
    val config = files.json(ModelFiles.ConfigJson)
    if (config.texts("architectures").exists(_.endsWith("ForCausalLM")))
      config.refuse("architectures")
    val hasChatTemplate =
      files.json(TokenizerFiles.Settings).has("chat_template") || folder.has("chat_template.jinja")
    require(
      !hasChatTemplate,
      s"The model '${folder.model}' has a chat_template, which Firesteel does not apply. Remove it, " +
        "or use another model.")
  }
}

/** A model of images, with its image processor. */
private[firesteel] final class ImageModelSpec(val files: ModelFiles) extends ModelSpec {
  @transient
  override lazy val family: ImageFamily = Families.of(files.json(ModelFiles.ConfigJson)) match {
    case image: ImageFamily => image
    case _ => refuseKind("images", "text")
  }

  @transient
  lazy val processor: ImageProcessor = ImageProcessors.of(files, family)

  override def shapes: Map[String, Shape] = Map(Names.Unnamed -> processor.shape)

  override def backbone(training: Boolean): Module = layers(forHead = true, training)

  def embedder: Module = Sequential(layers(forHead = false, training = false))

  override def withHead(head: Head): ImageModelSpec =
    new ImageModelSpec(exportedFiles.edited(ModelFiles.ConfigJson)(head.writeTo(family, _)))

  /**
   * DINOv2's position embeddings have been interpolated to the crop's size, and its mask token was
   * not read.
   */
  override def exportedFiles: ModelFiles =
    if (!family.isInstanceOf[Dinov2]) files
    else files.edited(ModelFiles.ConfigJson) { config =>
      config.put("image_size", processor.cropSize.height).put("use_mask_token", false)
    }

  private def layers(forHead: Boolean, training: Boolean): Module =
    Sequential(family.body(processor.cropSize, forHead, training): _*).named(Family.Backbone)
}

private[firesteel] object ImageModelSpec {
  def read(folder: ModelFolder): ImageModelSpec = {
    val main = ModelConfig.read(folder)
    new ImageModelSpec(new ImageModelSpec(main).family match {
      case _: TimmFamily => main
      case family => main.updated(ImageProcessors.FileName, ProcessorFile.read(folder, family))
    })
  }
}
