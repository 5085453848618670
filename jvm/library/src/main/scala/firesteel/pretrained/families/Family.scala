package firesteel.pretrained.families

import firesteel.nn._
import firesteel.pretrained.files.Config

/**
 * A model architecture, configured by one `config.json`. Its network consists of a `backbone`,
 * which gives one vector for each row, and for a classifier a `head` that reads the vector.
 */
private[firesteel] abstract class Family(val config: Config) {

  /**
   * Rules that map our parameter names, without `backbone.` or `head.`, to the publisher's. See
   * [[KeyMap]].
   */
  def backboneNames: Seq[(String, String)]
  def headNames: Seq[(String, String)]

  /** What the names of the backbone's tensors start with in the file of a model that has a head. */
  def prefix: String

  /** The keys of the `config.json` that say how many layers there are. */
  def depthKey: String = "num_hidden_layers"

  /**
   * The name in the model's file of a tensor that `transformers` renames on loading. Adapters use
   * the loaded names.
   */
  def storedName(loaded: String): String = loaded

  /** The name of the `transformers` class that has a classification head. */
  def classifierName: String

  /** If there is one, the head has a `dense` layer and this activation before its `classifier`. */
  def headActivation: Option[Module] = None

  /**
   * Whether its embeddings in bfloat16 keep a cosine of 0.9995 to those in float. If not, the
   * precision `auto` chooses float on every CPU.
   */
  def suitsBFloat16: Boolean = true

  /** A step size for Adam that suits fine-tuning. */
  def stepSize: Double

  /** The shape of a parameter in the model's file, where that differs from ours. */
  def storedShape(name: String, shape: Shape): Shape = shape

  final def head(features: Int, outputs: Int): Module = {
    val hidden = headActivation.toSeq.flatMap(Seq(Linear(features).named("dense"), _))
    Sequential(hidden :+ Linear(outputs).named("classifier"): _*).named(Family.Head)
  }
}

private[firesteel] object Family {
  val Backbone: String = "backbone"
  val Head: String = "head"
}

/** A transformer encoder over token, token type and position embeddings. */
private[firesteel] abstract class TextFamily(file: Config) extends Family(file) {
  def encoder: EncoderConfig
  def words: Embedding
  def positions: PositionEmbedding

  /** The `transformers` class of its tokenizer, unless the model names another. */
  def tokenizerName: String

  /** The `transformers` class of the model without a head. */
  final def backboneName: String = classifierName.stripSuffix("ForSequenceClassification") + "Model"

  /** The number of token types, which is 0 for a model that does not tell the texts of a pair apart. */
  def typeCount: Int

  /** The most tokens in a text. RoBERTa's positions start after its padding id, so it has fewer. */
  final def maxLength: Int = positions.count - positions.paddingIndex - 1

  final override def stepSize: Double = 0.025 / encoder.width

  final def backbone(pooling: Seq[PooledSteps], training: Boolean): Module = {
    val ofWords = Graph.inputNamed("input_ids").into(words.named("words"))
    val ofTypes = Seq(typeCount).filter(_ > 0).map { count =>
      Graph.inputNamed("token_type_ids").into(Embedding(count, encoder.width).named("types"))
    }
    val embedded = Graph
      .sum(ofWords, ofTypes: _*)
      .into(
        positions.named("positions"),
        LayerNorm(encoder.eps).named("norm"),
        encoder.dropoutLayer(training))
    Sequential(Graph(embedded).named("embeddings") +: encoder.pooled(pooling, training): _*)
      .named(Family.Backbone)
  }
}

/** A network that takes images of one fixed size. */
private[firesteel] abstract class ImageFamily(file: Config) extends Family(file) {

  /**
   * The layers of the backbone.
   *
   * @param forHead whether a classifier reads the result, which may then hold more than the
   *   embedding
   */
  def body(imageSize: Size2d, forHead: Boolean, training: Boolean): Seq[Module]

  /** The `transformers` class that prepares its images, unless the model names another. */
  def processorName: String = ""
}
