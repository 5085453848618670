package firesteel.benchmarks

import java.util.SplittableRandom

import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.sql.{DataFrame, SparkSession}

/** Random texts as `HashingTF` would give them: wide, sparse vectors with a binary label. */
private[benchmarks] object HashedWords {
  private val HashBits: Int = 18
  private val WordsPerRow: Long = 50

  val Features: Int = 1 << HashBits

  def rows(spark: SparkSession, count: Int): DataFrame = {
    val rows = spark.sparkContext.parallelize(0 until count, 2).map { row =>
      // A word's number is log-uniform, so the low numbers are common, as in Zipf's law.
      val words = new SplittableRandom(row.toLong)
        .doubles()
        .mapToInt(math.pow(Features.toDouble, _).toInt)
        .distinct()
        .limit(WordsPerRow)
        .toArray
      // This is Fibonacci hashing.
      val columns = words.map(word => (word * 0x9e3779b9) >>> (32 - HashBits)).distinct
      // Common words decide the label.
      val label = if (words.count(word => word < 1000 && word % 2 == 0) > 12) 1.0 else 0.0
      (Vectors.sparse(Features, columns.toVector.map(_ -> 1.0)), label)
    }
    spark.createDataFrame(rows).toDF("features", "label")
  }
}
