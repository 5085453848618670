package firesteel.pretrained.families

import firesteel.nn._
import firesteel.pretrained.files.Config

/**
 * An architecture, as one `config.json` sets it up. A network of it has a `backbone`, which gives
 * one vector for each row, and then whatever reads that.
 */
private[firesteel] abstract class Family(val config: Config) {

  /** Ours, from after `backbone.` or `head.`, and the publisher's. See [[KeyMap]]. */
  def backboneNames: Seq[(String, String)]
  def headNames: Seq[(String, String)]

  /** What the backbone's stored names start with, in a model that has a head. */
  def prefix: String

  /** The keys of the `config.json` that say how many layers there are. */
  def depthKey: String = "num_hidden_layers"

  /** Of a tensor that has this name in a loaded model, which is what an adapter goes by. */
  def storedName(loaded: String): String = loaded

  /** The class with a head, as `transformers` calls it. */
  def classifierName: String

  /** What the head's `classifier` reads: the backbone's vector, or that after `dense` and this. */
  def headActivation: Option[Module] = None

  /** A step size for Adam that suits fine-tuning. */
  def stepSize: Double

  /** The stored shape of a parameter that has one of its own. */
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

private[firesteel] abstract class TextFamily(file: Config) extends Family(file) {
  def encoder: Encoder
  def words: Embedding
  def positions: PositionEmbedding

  /** The `transformers` class of its tokenizer, unless the model names another. */
  def tokenizerName: String

  /** 0 for a model that does not tell a pair's texts apart. */
  def typeCount: Int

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
        encoder.dropped(training))
    Sequential(Graph(embedded).named("embeddings") +: encoder.pooled(pooling, training): _*)
      .named(Family.Backbone)
  }
}

private[firesteel] abstract class ImageFamily(file: Config) extends Family(file) {

  /** @param forHead whether a classifier reads it, which may take more than the embedding */
  def body(frame: Size2d, forHead: Boolean, training: Boolean): Seq[Module]

  /** The `transformers` class that prepares its images, unless the model names another. */
  def processor: String = ""
}
