package firesteel.pretrained

import java.io.IOException
import java.util.UUID

import org.apache.spark.SparkContext
import org.apache.spark.unsafe.types.UTF8String

import firesteel.data.{ImageProcessor, Tokenizer}
import firesteel.nn._
import firesteel.nn.plan.Names
import firesteel.pretrained.families.{
  Dinov2,
  Encoder,
  Families,
  Family,
  ImageFamily,
  TextFamily,
  TimmFamily
}
import firesteel.pretrained.files.{Config, ModelFiles, ModelFolder}
import firesteel.task.BroadcastRef

/** The networks that a published model's files describe, and how rows reach them. */
private[firesteel] sealed abstract class ModelSpec extends Serializable {
  def files: ModelFiles
  def family: Family

  /** Of the inputs, by name. */
  def shapes: Map[String, Shape]

  /** What a head reads. */
  def backbone(training: Boolean): Module

  /** The same model with a new head. */
  def withHead(head: Head): ModelSpec

  /** The files that go with its weights as they are held here. */
  def published: ModelFiles

  final def head: Head = Head.of(family).getOrElse {
    throw new IllegalArgumentException(
      s"The model '${files.model}' has no head that classifies whole rows, going by the " +
        s"architectures or num_classes in its ${ModelFiles.Main}. Give it one by " +
        "fine-tuning, as the baseModel of a TextClassifier or an ImageClassifier, or use it as an embedder.")
  }

  final def classifier(training: Boolean): Module = Sequential(parts(training): _*)

  /** The backbone and the head. */
  final def parts(training: Boolean): Seq[Module] = {
    val own = backbone(training)
    val graph = Module.graph(Sequential(own), shapes)
    Seq(own, family.head(graph.shapeOf(graph.outputsOf(Names.Whole).head).size, head.outputs))
  }

  protected final def refuseKind(wanted: String, stages: String): Nothing =
    throw new IllegalArgumentException(
      s"The model '${files.model}' does not read $wanted. Use the stages for $stages.")
}

private[firesteel] final class TextModelSpec(val files: ModelFiles) extends ModelSpec {
  @transient
  override lazy val family: TextFamily = Families.of(files.json(ModelFiles.Main)) match {
    case own: TextFamily => own
    case _ => refuseKind("text", "images")
  }

  @transient
  lazy val sentences: SentenceModules = new SentenceModules(files)

  private val key: UUID = UUID.randomUUID

  @transient
  private var shipped: (SparkContext, Tokenizer) = _

  override def shapes: Map[String, Shape] = Map.empty

  override def backbone(training: Boolean): Module = family.backbone(Seq(Encoder.First), training)

  def embedder(prompt: String): Module = {
    // The token that closes the prompt is not among those that it puts before a text.
    val leftOut =
      if (prompt.isEmpty || sentences.poolsPrompts) 0 else tokens(prompt, Int.MaxValue).length - 1
    Sequential(family.backbone(sentences.pooling(leftOut), training = false) +: sentences.later: _*)
  }

  override def withHead(head: Head): TextModelSpec =
    new TextModelSpec(ScoreActivation.removed(published).edited(ModelFiles.Main)(head.describe(
      family,
      _)))

  override def published: ModelFiles = cutting(maxLength)

  /** The files of a model with a head, which cuts its texts to this `length`. */
  def cutting(length: Int): ModelFiles = {
    val exported = files.edited(TokenizerFiles.Settings) { settings =>
      TokenizerFiles.prepareForExport(settings, family)
      TokenizerFiles.putInputNames(settings, sendsTypes && family.typeCount > 1)
      settings.put(
        TokenizerFiles.MaxLengthKey,
        length).put(TokenizerFiles.TruncationSideKey, if (keepsEnd) "left" else "right")
    }
    // Only a CrossEncoder still has its modules. Its tokenizer now has these two settings.
    if (!files.has(SentenceFiles.Listing)) exported.only(_ != SentenceFiles.Settings)
    else exported.edited(SentenceFiles.Settings)(all =>
      Seq("max_seq_length", "do_lower_case").foreach(all.remove(_)))
  }

  /** The tokens to which the model's own code cuts a text. */
  def maxLength: Int = {
    val ofTokenizer = tokenizerSettings.number(TokenizerFiles.MaxLengthKey, Double.MaxValue).toInt
    val settings = files.jsonOrEmpty(SentenceFiles.Settings)
    settings.size("max_seq_length", ofTokenizer).min(family.maxLength)
  }

  /** Without them, both texts of a pair have the first type. */
  def sendsTypes: Boolean =
    tokenizerSettings.texts(TokenizerFiles.InputNamesKey).contains(TokenizerFiles.TypeIdsInput)

  def tokens(text: String): Array[Int] = tokens(text, maxLength)

  /** Refuses a prompt after which texts would all be cut to nothing. A pair's texts share the room. */
  def checkRoom(prompt: String, length: Int, isPair: Boolean): Unit = if (prompt.nonEmpty) {
    val needed = tokens(prompt, Int.MaxValue).length - tokens("", Int.MaxValue).length
    val special =
      tokenizer(UTF8String.EMPTY_UTF8, if (isPair) UTF8String.EMPTY_UTF8 else null, Int.MaxValue)
    require(
      needed < (length - special.ids.length) / (if (isPair) 2 else 1),
      s"The prompt has $needed tokens, which leaves no room for a text within the maxLength of " +
        s"$length (max_seq_length or model_max_length in the model's files). Shorten the prompt, or " +
        "raise maxLength.")
  }

  def tokenizerIn(context: SparkContext): Tokenizer = synchronized {
    if (shipped == null || (shipped._1 ne context)) {
      val description = BroadcastRef(context, files.bytes(TokenizerFiles.TokenizerJson))
      shipped = context -> new Tokenizer(key, keepsEnd, () => description.value)
    }
    shipped._2
  }

  private def tokenizerSettings: Config = files.jsonOrEmpty(TokenizerFiles.Settings)

  private def keepsEnd: Boolean = {
    tokenizerSettings.expect(TokenizerFiles.TruncationSideKey, "left", "right")
    tokenizerSettings.text(TokenizerFiles.TruncationSideKey, "right") == "left"
  }

  private def tokenizer: Tokenizer = {
    val description = files.bytes(TokenizerFiles.TokenizerJson)
    new Tokenizer(key, keepsEnd, () => description)
  }

  private def tokens(text: String, limit: Int): Array[Int] =
    tokenizer(UTF8String.fromString(text), null, limit).ids
}

private[firesteel] object TextModelSpec {

  /** `embeds` says whether the modules of `sentence-transformers` are wanted too. */
  def read(folder: ModelFolder, embeds: Boolean): TextModelSpec = {
    // First, since a model of other modules may have no config.json.
    val sentences = SentenceFiles.read(folder, embeds)
    val main = ModelConfig.read(folder)
    val family = new TextModelSpec(main).family
    val sentenceSettings = new ModelFiles(folder.model, sentences).jsonOrEmpty(SentenceFiles.Settings)
    val tokenizer = TokenizerFiles.read(folder, family, sentenceSettings.flag("do_lower_case", false))
    val files = new ModelFiles(folder.model, main.contents ++ sentences ++ tokenizer)
    if (embeds && !files.has(SentenceFiles.Listing)) checkMeanPooling(folder, files)
    val blueprint = new TextModelSpec(files)
    val special = TokenizerFiles.reportingDamage(folder.model)(blueprint.tokens("", Int.MaxValue))
    require(
      special.length >= 2,
      s"The post_processor in the ${TokenizerFiles.TokenizerJson} of '${folder.model}' does not put a token " +
        "before and after each text, as this family needs. Fix it, or set the model's tokenizer_class.")
    blueprint
  }

  /**
   * Without modules, `sentence-transformers` takes the mean of a plain text's tokens, but for
   * these.
   */
  private def checkMeanPooling(folder: ModelFolder, files: ModelFiles): Unit = {
    val config = files.json(ModelFiles.Main)
    if (config.texts("architectures").exists(_.endsWith("ForCausalLM")))
      config.refuse("architectures")
    require(
      !files.json(TokenizerFiles.Settings).has("chat_template") && !folder.has(
        "chat_template.jinja"),
      s"The model '${folder.model}' has a chat_template, which Firesteel does not apply. Remove it, " +
        "or use another model.")
  }
}

private[firesteel] final class ImageModelSpec(val files: ModelFiles) extends ModelSpec {
  @transient
  override lazy val family: ImageFamily = Families.of(files.json(ModelFiles.Main)) match {
    case own: ImageFamily => own
    case _ => refuseKind("images", "text")
  }

  @transient
  lazy val framing: ImageProcessor = ImageProcessors.of(files, family)

  override def shapes: Map[String, Shape] = Map(Names.Unnamed -> framing.shape)

  override def backbone(training: Boolean): Module = body(forHead = true, training)

  def embedder: Module = Sequential(body(forHead = false, training = false))

  override def withHead(head: Head): ImageModelSpec =
    new ImageModelSpec(published.edited(ModelFiles.Main)(head.describe(family, _)))

  /** DINOv2's positions are now those of its own images, and it has no token for masking. */
  override def published: ModelFiles =
    if (!family.isInstanceOf[Dinov2]) files
    else files.edited(ModelFiles.Main)(_.put(
      "image_size",
      framing.cropSize.height).put("use_mask_token", false))

  private def body(forHead: Boolean, training: Boolean): Module =
    Sequential(family.body(framing.cropSize, forHead, training): _*).named(Family.Backbone)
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
