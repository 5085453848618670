package firesteel.connect

import java.io.{File, OutputStream}

import org.apache.commons.io.output.CountingOutputStream
import org.apache.commons.lang3.SerializationUtils
import org.apache.spark.ml.Model
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{MLReader, MLWritable, MLWriter}
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.{DataFrame, Dataset}

/**
 * What the server's cache holds for any of our models. Spark calls only the methods of its own
 * classes, so every request arrives as a `transform`.
 */
private[connect] final class ServedModel(override val uid: String, kept: KeptModel)
    extends Model[ServedModel]
    with HasRequest
    with MLWritable {

  /** For Java's service loader, which finds the class and never calls this. */
  def this() = this("", null)

  override def transform(dataset: Dataset[_]): DataFrame =
    Reply(dataset.sparkSession, kept.answer(request, dataset))

  override def transformSchema(schema: StructType): StructType = schema
  override def copy(extra: ParamMap): ServedModel = copyValues(new ServedModel(uid, kept), extra)

  /** From Spark 4.1 this overrides an estimate that would count the whole SparkContext. */
  def estimatedSize: Long = {
    val counter = new CountingOutputStream(OutputStream.nullOutputStream)
    SerializationUtils.serialize(kept.model, counter)
    counter.getByteCount
  }

  /** From Spark 4.1 the cache offloads to the server's own disk with this. Users' saves do not. */
  override def write: MLWriter = new MLWriter {
    override def save(path: String): Unit = saveImpl(path)
    override protected def saveImpl(path: String): Unit = kept.save(sparkSession, new File(path))
  }
}

private[connect] object ServedModel {
  def apply(kept: KeptModel): ServedModel = new ServedModel(kept.model.uid, kept)

  def read: MLReader[ServedModel] = new MLReader[ServedModel] {
    override def load(path: String): ServedModel =
      ServedModel(KeptModel.load(sparkSession, new File(path)))
  }
}
