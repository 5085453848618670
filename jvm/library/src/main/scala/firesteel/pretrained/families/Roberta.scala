package firesteel.pretrained.families

import firesteel.nn.PositionEmbedding
import firesteel.pretrained.files.Config

/**
 * RoBERTa (Liu et al., 2019), whose positions start after the padding id. XLM-R differs only in its
 * tokenizer.
 *
 * @param name how the names of the family's classes in `transformers` start
 */
private[firesteel] class Roberta(file: Config, name: String) extends Bert(file) {
  override def positions: PositionEmbedding = PositionEmbedding(positionCount, padding)

  override def tokenizerName: String = s"${name}Tokenizer"
  override def prefix: String = "roberta."
  override def classifierName: String = s"${name}ForSequenceClassification"

  override def headNames: Seq[(String, String)] =
    Seq("dense" -> "classifier.dense", "classifier" -> "classifier.out_proj")

  override protected def padding: Int = config.index("pad_token_id", 1)
}
