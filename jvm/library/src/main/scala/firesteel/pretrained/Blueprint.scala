package firesteel.pretrained

import java.io.IOException
import java.util.UUID

import org.apache.spark.SparkContext
import org.apache.spark.unsafe.types.UTF8String

import firesteel.data.{Framing, Tokenizer}
import firesteel.nn._
import firesteel.task.Reachable

/** The networks that a published model's files describe, and how rows reach them. */
private[firesteel] sealed abstract class Blueprint extends Serializable {
  def files: ModelFiles
  def family: Family

  /** Of the inputs, by name. */
  def shapes: Map[String, Shape]

  /** What a head reads. */
  def backbone(training: Boolean): Module

  /** The same model with a new head. */
  def withHead(head: Head): Blueprint

  /** The files that go with its weights as they are held here. */
  def published: ModelFiles

  final def head: Head = Head.of(family).getOrElse {
    throw new IllegalArgumentException(
      s"The model '${files.model}' has no head that classifies whole rows. Give it one by " +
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

private[firesteel] final class TextBlueprint(val files: ModelFiles) extends Blueprint {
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
    val leftOut = if (prompt.isEmpty || sentences.poolsPrompts) 0 else tokens(prompt).length - 1
    Sequential(family.backbone(sentences.pooling(leftOut), training = false) +: sentences.later: _*)
  }

  override def withHead(head: Head): TextBlueprint =
    new TextBlueprint(published.edited(ModelFiles.Main)(head.describe(family, _)))

  override def published: ModelFiles = cutting(maxLength)

  /** Without what only an embedder reads. */
  def cutting(length: Int): ModelFiles = files
    .only(Set(ModelFiles.Main, TokenizerFiles.Whole, TokenizerFiles.Settings))
    .edited(TokenizerFiles.Settings)(_.put("model_max_length", length))

  /** The tokens to which the model's own code cuts a text. */
  def maxLength: Int = {
    val settings = files.jsonOrEmpty(TokenizerFiles.Settings)
    settings.expect("truncation_side", "right")
    val ofTokenizer = settings.number("model_max_length", Double.MaxValue).toInt
    files.jsonOrEmpty(SentenceModules.Settings).size(
      "max_seq_length",
      ofTokenizer).min(family.maxLength)
  }

  def tokens(text: String): Array[Int] = {
    val description = files.bytes(TokenizerFiles.Whole)
    new Tokenizer(key, () => description)(UTF8String.fromString(text), null, maxLength).ids
  }

  def tokenizerIn(context: SparkContext): Tokenizer = synchronized {
    if (shipped == null || (shipped._1 ne context)) {
      val description = Reachable(context, files.bytes(TokenizerFiles.Whole))
      shipped = context -> new Tokenizer(key, () => description.value)
    }
    shipped._2
  }
}

private[firesteel] object TextBlueprint {

  /** `embeds` says whether the files of `sentence-transformers` are wanted too. */
  def read(folder: ModelFolder, embeds: Boolean): TextBlueprint = {
    val main = new ModelFiles(folder.model, folder.read(Seq(ModelFiles.Main)))
    val others = TokenizerFiles.read(folder, new TextBlueprint(main).family) ++
      SentenceModules.settings(folder) ++ (if (embeds) SentenceModules.read(folder)
                                           else Nil)
    val files = new ModelFiles(folder.model, main.contents ++ others)
    val lowers = files.jsonOrEmpty(SentenceModules.Settings).flag("do_lower_case", false)
    val blueprint = new TextBlueprint(if (lowers) TokenizerFiles.lowerCased(files) else files)
    try blueprint.tokens("")
    catch {
      case cause: IllegalArgumentException
          if String.valueOf(cause.getMessage).contains("tokenizer failed") =>
        throw new IOException(
          s"The ${TokenizerFiles.Whole} of '${folder.model}' is cut short, or of a kind that Firesteel " +
            s"lacks (${cause.getMessage}). Copy it again.")
    }
    blueprint
  }
}

private[firesteel] final class ImageBlueprint(val files: ModelFiles) extends Blueprint {
  @transient
  override lazy val family: ImageFamily = Families.of(files.json(ModelFiles.Main)) match {
    case own: ImageFamily => own
    case _ => refuseKind("images", "text")
  }

  @transient
  lazy val framing: Framing = Framings.of(files, family)

  override def shapes: Map[String, Shape] = Map(Names.Unnamed -> framing.shape)

  override def backbone(training: Boolean): Module = body(forHead = true, training)

  def embedder: Module = Sequential(body(forHead = false, training = false))

  override def withHead(head: Head): ImageBlueprint =
    new ImageBlueprint(published.edited(ModelFiles.Main)(head.describe(family, _)))

  /** DINOv2's positions are now those of its own images, and it has no token for masking. */
  override def published: ModelFiles =
    if (!family.isInstanceOf[Dinov2]) files
    else files.edited(ModelFiles.Main)(_.put(
      "image_size",
      framing.frame.height).put("use_mask_token", false))

  private def body(forHead: Boolean, training: Boolean): Module =
    Sequential(family.body(framing.frame, forHead, training): _*).named(Family.Backbone)
}

private[firesteel] object ImageBlueprint {
  def read(folder: ModelFolder): ImageBlueprint =
    new ImageBlueprint(new ModelFiles(
      folder.model,
      folder.read(Seq(ModelFiles.Main, Framings.FileName))))
}
