package firesteel.pretrained.families

import firesteel.nn.PositionEmbedding
import firesteel.pretrained.files.Config

/** XLM-R is the same, but for its tokenizer and its `name`. */
private[firesteel] class Roberta(file: Config, name: String) extends Bert(file) {
  override def positions: PositionEmbedding = PositionEmbedding(positionCount, padding)

  override def tokenizerName: String = s"${name}Tokenizer"
  override def prefix: String = "roberta."
  override def classifierName: String = s"${name}ForSequenceClassification"

  override def headNames: Seq[(String, String)] =
    Seq("dense" -> "classifier.dense", "classifier" -> "classifier.out_proj")

  override protected def padding: Int = config.index("pad_token_id", 1)
}
