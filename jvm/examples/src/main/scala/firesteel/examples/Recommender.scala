package firesteel.examples

import org.apache.spark.ml.evaluation.RegressionEvaluator
import org.apache.spark.ml.recommendation.ALS
import org.apache.spark.sql.functions.{avg, col, collect_list, lit, pmod, sort_array, xxhash64}
import org.apache.spark.sql.{DataFrame, SparkSession}

import firesteel.ml.NetworkRegressor
import firesteel.nn._

/**
 * A two-tower recommender beside Spark's ALS, on MovieLens 100k from GroupLens Research. Its
 * argument is the folder that `scripts/download/fetch_movielens.py` fills.
 */
object Recommender {
  // There are 943 users and 1,682 movies, numbered from 1, so each table has one spare row.
  private val Users = 944
  private val Movies = 1683
  private val Genres = 19
  private val Width = 16
  private val Seed = 1L

  def main(args: Array[String]): Unit = {
    require(args.length == 1, "Give the folder that holds ratings.csv and genres.csv.")
    val spark = SparkSession.builder().appName("Firesteel recommender").getOrCreate()
    try {
      val all = ratings(spark, args(0)).cache()
      // A hash gives the same split on any number of cores, which randomSplit does not.
      val isHeldOut = pmod(xxhash64(col("user"), col("movie"), lit(Seed)), lit(5)) === 0
      val train = all.filter(!isHeldOut)
      // ALS cannot predict a movie that it never saw, so those are left out of the test set.
      val test = all.filter(isHeldOut).join(train, Seq("movie"), "left_semi").cache()
      println(s"${train.count()} ratings to train on, and ${test.count()} held out")

      val mean = train.agg(avg("label")).head().getDouble(0)
      report("Mean rating", test.withColumn("prediction", lit(mean)))
      report("Spark's ALS", als.fit(train).transform(test))
      report("Two towers", regressor.fit(train).transform(test))
    } finally spark.stop()
  }

  /**
   * One tower embeds the user, and one the movie with its genres. The last layer sees their
   * element-wise product, which captures how well the two match, and each embedding by itself.
   */
  private def towers: Module = {
    val user = Graph.inputNamed("user").into(Embedding(Users, Width).named("users"))
    val id = Graph.inputNamed("movie").into(Embedding(Movies, Width).named("movies"))
    val genres = Graph.inputNamed("genres").into(EmbeddingBag(Genres, Width).named("genres"))
    val movie = Graph.concat(id, genres).into(Linear(Width))
    Graph(Graph.concat(Graph.product(user, movie), user, movie).into(Linear(1)))
  }

  private def regressor: NetworkRegressor = new NetworkRegressor()
    .setNetwork(towers)
    .setMaxIter(10)
    .setBatchSize(1024)
    .setStepSize(0.1)
    .setSchedule("cosine")
    .setWeightDecay(0.5)
    .setWeightDecayFactors(Map("*bias" -> 0.0))
    .setSeed(Seed)

  private def als: ALS = new ALS()
    .setItemCol("movie")
    .setRatingCol("label")
    .setRank(Width)
    .setRegParam(0.12)
    .setNumBlocks(2)
    .setSeed(Seed)

  /** The columns are `user`, `movie`, `label` and `genres`, an array of ids. */
  private def ratings(spark: SparkSession, folder: String): DataFrame = {
    def read(name: String, schema: String): DataFrame =
      spark.read.option("header", true).schema(schema).csv(s"$folder/$name.csv")
    val genres = read("genres", "movie int, genre int")
      .groupBy("movie")
      .agg(sort_array(collect_list("genre")).as("genres"))
    read("ratings", "user int, movie int, rating double")
      .withColumnRenamed("rating", "label")
      .join(genres, "movie")
  }

  private def report(title: String, predictions: DataFrame): Unit =
    println(f"$title: off by ${new RegressionEvaluator().evaluate(predictions)}%.4f stars (RMSE)")
}
