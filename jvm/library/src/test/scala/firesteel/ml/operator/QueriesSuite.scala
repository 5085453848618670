package firesteel.ml.operator

import scala.util.Random

import org.apache.spark.ml.Transformer
import org.apache.spark.ml.functions.vector_to_array
import org.apache.spark.sql.expressions.Window
import org.apache.spark.sql.functions._
import org.apache.spark.sql.{Column, DataFrame, SparkSession}

import firesteel.SparkSuite
import firesteel.ml.MultilayerPerceptronClassificationModel

/** Random queries around `transform`, beside the same queries around Spark's own model. */
class QueriesSuite extends SparkSuite {
  private val queries = sys.props.getOrElse("firesteel.test.queries", "40").toInt

  private lazy val reference = theirs().fit(blobs(80))
  private lazy val model =
    MultilayerPerceptronClassificationModel.fromSpark(reference).setPrecision("double")

  private lazy val (facts, groups) = {
    val paths = (newPath(), newPath())
    blobs(90)
      .withColumn("id", monotonically_increasing_id())
      .selectExpr(
        "*",
        "if(id % 11 = 0, null, int(id % 7)) as key",
        "named_struct('a', id % 5, 'b', string(id)) as nested",
        "int(id % 3) as day")
      .write
      .partitionBy("day")
      .parquet(paths._1)
    spark.range(5).selectExpr(
      "int(id) as key",
      "id % 3 as kind",
      "'x' as unread").write.parquet(paths._2)
    paths
  }

  /** Every step keeps `id` unique, so that a sort before a limit has one answer. */
  private class Query(seed: Int, session: SparkSession, scorer: Transformer) {
    private val random = new Random(seed)
    private def any[A](choices: A*): A = choices(random.nextInt(choices.length))
    private var joins = 0

    private def comparison(frame: DataFrame): Column = {
      val known = Seq(
        "id" -> (col("id") < random.nextInt(90)),
        "key" -> (col("key") > random.nextInt(4)),
        "key" -> col("key").isNull,
        "day" -> (col("day") === random.nextInt(3)),
        "nested" -> (col("nested.a") =!= random.nextInt(5)),
        "label" -> col("label").isin(0, 2),
        "prediction" -> (col("prediction") =!= random.nextInt(3)),
        "prediction" -> (col("prediction") <= col("id") % 3),
        "probability" -> (vector_to_array(col("probability"))(1) < 0.4))
      any(known.filter(pair => frame.columns.contains(pair._1)): _*)._2
    }

    private def filtered(frame: DataFrame): DataFrame = {
      def next = comparison(frame)
      frame.filter(any(next, next, next && next, next || next, (next && next) || !next))
    }

    private def joined(frame: DataFrame): DataFrame = {
      joins += 1
      val (key, kind) = (s"key$joins", s"kind$joins")
      val other = session.read.parquet(groups).toDF(key, kind, s"unread$joins")
      val joinedOn = any(Seq("id", "key", "prediction").filter(frame.columns.contains): _*)
      val side = any(other, other.filter(col(kind) > 0), other.hint("merge"))
      frame.join(side, col(joinedOn) === col(key), any("inner", "left", "left_semi", "left_anti"))
    }

    private def projected(frame: DataFrame, needed: Set[String]): DataFrame =
      frame.select(frame.columns.toSeq.filter(needed(_) || random.nextInt(3) > 0).map(col): _*)

    private def step(frame: DataFrame, needed: Set[String]): DataFrame = random.nextInt(11) match {
      case 0 | 1 | 2 | 3 => filtered(frame)
      case 4 | 5 => joined(frame)
      case 6 | 7 => projected(frame, needed)
      case 8 => frame.orderBy(desc("id")).limit(10 + random.nextInt(50))
      case 9 => any(frame.orderBy("id"), frame.repartition(3), frame.coalesce(1))
      case _ =>
        val (even, odd) = (frame.filter("id % 2 = 0"), frame.filter("id % 2 = 1"))
        val rank = row_number().over(Window.partitionBy(col("id") % 4).orderBy("id"))
        any(even.union(odd), frame.withColumn("rank", rank))
    }

    private def steps(frame: DataFrame, most: Int, needed: String*): DataFrame =
      (0 until random.nextInt(most + 1)).foldLeft(frame)((query, _) => step(query, needed.toSet))

    val frame: DataFrame = {
      val input = steps(session.read.parquet(facts), 2, "id", "features")
      val scored = steps(scorer.transform(input), 3, "id")
      // Spark's model and ours differ in the last bits.
      val rounded = Seq("rawPrediction", "probability").filter(scored.columns.contains)
      val plain = rounded.foldLeft(scored) { (query, name) =>
        query.withColumn(name, round(vector_to_array(col(name))(0), 6))
      }
      val key = any(Seq("id", "prediction", "day").filter(plain.columns.contains): _*)
      any(
        plain,
        projected(plain, Set("id")),
        plain.select(any(plain.columns.toSeq: _*)),
        plain.groupBy(key).agg(count(lit(1)), max("id")),
        plain.agg(count(lit(1))))
    }
  }

  private def session(seed: Int): SparkSession = {
    val session = spark.newSession()
    session.conf.set("spark.sql.adaptive.enabled", seed % 2 == 0)
    if (seed % 3 == 0) session.conf.set("spark.sql.sources.useV1SourceList", "")
    session
  }

  test("rows, pushed filters and read columns are those of Spark's model") {
    val sessions = (0 until 6).map(session)
    var scoring = 0
    for (seed <- 0 until queries) {
      val expected = new Query(seed, sessions(seed % 6), reference).frame
      val actual = new Query(seed, sessions(seed % 6), model).frame
      def rows(query: DataFrame) = query.collect().map(_.toString).sorted.toSeq
      withClue(s"Seed $seed: ${actual.queryExecution.executedPlan}") {
        assert(actual.schema == expected.schema)
        assert(Plans.scans(actual) == Plans.scans(expected))
        assert(!Plans.scoresRowByRow(actual))
        val usesModel = expected.queryExecution.optimizedPlan.exists(_.expressions.exists(isModel))
        assert(Plans.operators(actual).nonEmpty == usesModel)
        if (usesModel) scoring += 1
        assert(rows(actual) == rows(expected))
      }
    }
    assert(scoring > queries / 3 && scoring < queries)
  }

  test("a condition on both a partition and an output prunes as many partitions") {
    def query(scorer: Transformer) =
      scorer.transform(spark.read.parquet(facts)).filter("(day = 0 and prediction = 1) or day = 2")
    assert(Plans.scans(query(model)) == Plans.scans(query(reference)))
    assert(Plans.scoredRows(query(model)) == 60)
  }

  /** Unlike `vector_to_array`, the model's UDFs start from the features. */
  private def isModel(expression: org.apache.spark.sql.catalyst.expressions.Expression) =
    expression.exists {
      case udf: org.apache.spark.sql.catalyst.expressions.ScalaUDF =>
        udf.references.exists(_.name == "features")
      case _ => false
    }
}
