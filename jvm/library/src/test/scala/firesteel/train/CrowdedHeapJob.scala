package firesteel.train

import org.apache.spark.ml.classification.FiresteelShim
import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.SparkSession
import org.apache.spark.storage.StorageLevel

import firesteel.ml.MultilayerPerceptronClassifier

/**
 * A program that fits a model on a heap that is crowded with garbage and with cached rows. It
 * expects a heap of 512 MiB, and another 512 MiB off the heap.
 */
object CrowdedHeapJob {
  private val MiB = 1L << 20
  private var ballast: Array[Array[Byte]] = Array.empty

  private def filler(mebibytes: Int) = Array.fill(mebibytes * 64)(new Array[Byte](1 << 14))

  def main(args: Array[String]): Unit = {
    tellsGarbageFromWhatLives()
    val spark = SparkSession.builder().getOrCreate()
    try fitsBesideAFullCache(spark)
    finally spark.stop()
  }

  private def tellsGarbageFromWhatLives(): Unit = {
    ballast = filler(300)
    val heap = new DriverHeap(() => 0L)
    assert(!heap.holds(300 * MiB, 400 * MiB), s"beside ${ballast.length} arrays")
    ballast = Array.empty
    assert(heap.holds(300 * MiB, 400 * MiB), heap.others)
  }

  private def fitsBesideAFullCache(spark: SparkSession): Unit = {
    val context = spark.sparkContext
    context.setLogLevel("WARN")
    def cache(parts: Int, level: StorageLevel) = {
      val all = context.parallelize(0 until parts, parts).flatMap(_ => filler(16)).persist(level)
      all.count()
      all
    }
    val offHeap = cache(2, StorageLevel.OFF_HEAP)
    val empty = FiresteelShim.heapCaches(context).head
    assert(empty.rows == 0 && empty.room == ((512 - 300) * MiB * 0.6).toLong, empty)
    val onHeap = cache(10, StorageLevel.MEMORY_AND_DISK)
    assert(FiresteelShim.heapCaches(context).head.rows > 90 * MiB)

    val labelled = context.parallelize(0 until 8, 2).map { row =>
      (Vectors.dense(row.toDouble, 1.0), row % 2.0)
    }
    val model = new MultilayerPerceptronClassifier()
      .setLayers(Array(2, 6600, 6600, 2))
      .setSolver("sgd")
      .setMaxIter(1)
      .fit(spark.createDataFrame(labelled).toDF("features", "label"))
    println(
      s"fitted ${model.learned.weights.length} weights beside ${offHeap.count() + onHeap.count()} rows")
  }
}
