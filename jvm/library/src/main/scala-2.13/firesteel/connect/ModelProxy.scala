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
 * The proxy stage (see [[HasRequest]]) that stands for any Firesteel model in the server's cache.
 * Spark Connect calls only the methods of its own classes, so every request to the model arrives as
 * a `transform`.
 */
private[connect] final class ModelProxy(override val uid: String, serverModel: ServerModel)
    extends Model[ModelProxy]
    with HasRequest
    with MLWritable {

  /** Java's service loader needs this constructor in order to find the class, but never calls it. */
  def this() = this("", null)

  override def transform(dataset: Dataset[_]): DataFrame =
    Reply(dataset.sparkSession, serverModel.answer(parsedRequest, dataset))

  override def transformSchema(schema: StructType): StructType = schema
  override def copy(extra: ParamMap): ModelProxy =
    copyValues(new ModelProxy(uid, serverModel), extra)

  /**
   * The model's serialised size, by which the server limits its cache. From Spark 4.1 on, this
   * overrides an estimate that would count the whole SparkContext.
   */
  def estimatedSize: Long = {
    val counter = new CountingOutputStream(OutputStream.nullOutputStream)
    SerializationUtils.serialize(serverModel.model, counter)
    counter.getByteCount
  }

  /**
   * From Spark 4.1 on, the cache uses this to offload the model to the server's local disk. A
   * user's `save` is a request, and does not come here.
   */
  override def write: MLWriter = new MLWriter {
    override def save(path: String): Unit = saveImpl(path)
    override protected def saveImpl(path: String): Unit =
      serverModel.save(sparkSession, new File(path))
  }
}

private[connect] object ModelProxy {
  def apply(serverModel: ServerModel): ModelProxy =
    new ModelProxy(serverModel.model.uid, serverModel)

  def read: MLReader[ModelProxy] = new MLReader[ModelProxy] {
    override def load(path: String): ModelProxy =
      ModelProxy(ServerModel.load(sparkSession, new File(path)))
  }
}
