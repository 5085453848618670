package firesteel.ml.operator

import org.apache.spark.ml.Transformer
import org.apache.spark.ml.feature.VectorAssembler
import org.apache.spark.ml.functions.vector_to_array
import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.execution.{ProjectExec, TakeOrderedAndProjectExec}
import org.apache.spark.sql.functions._

import firesteel.SparkSuite
import firesteel.ml.MultilayerPerceptronClassificationModel

/** `transform` as a part of a query: what it scores, and what still resolves around it. */
class OperatorSuite extends SparkSuite {
  private lazy val reference = theirs().fit(blobs(80))
  private def model = MultilayerPerceptronClassificationModel.fromSpark(reference)

  private def stored(frame: DataFrame): DataFrame = {
    val path = newPath()
    frame.write.parquet(path)
    spark.read.parquet(path)
  }

  private def folderOf(frame: DataFrame) =
    new java.io.File(new java.net.URI(frame.inputFiles.head)).getParent

  private def numbered(rows: DataFrame) =
    rows.coalesce(1).withColumn("id", monotonically_increasing_id())

  private lazy val data = stored(numbered(blobs(200)).repartition(20))
  private lazy val holed =
    stored(data.withColumn("features", when(col("id") =!= 7, col("features"))))

  /** Gives our query, whose rows were Spark's, and which scores in blocks. */
  private def likeSparks(query: Transformer => DataFrame): DataFrame = {
    def rows(scorer: Transformer) = query(scorer).collect().map(_.toString).sorted.toSeq
    val expected = rows(reference)
    assert(expected.nonEmpty && rows(model) == expected)
    val ours = query(model)
    assert(!Plans.scoresRowByRow(ours), ours.queryExecution.executedPlan)
    ours
  }

  private def scoredRows(query: Transformer => DataFrame): Long =
    Plans.scoredRows(likeSparks(query))

  test("columns that the input dropped, aliased or hid still resolve") {
    val (a, b) = (data.alias("a"), data.select("id").filter("id > 4").alias("b"))
    val queries = Seq[Transformer => DataFrame](
      _.transform(data.select("features")).filter(data("id") < 5).select("prediction"),
      _.transform(data.filter("id < 5").select("features")).sortWithinPartitions(data("id"))
        .select("prediction"),
      _.transform(a.join(b, Seq("id"), "left")).filter("b.id is null").select("a.id", "prediction"),
      _.transform(data).filter("id < 5").select("_metadata.file_path", "prediction"))
    for (query <- queries) {
      assert(scoredRows(query) == 5)
      assert(query(model.setHandleInvalid("skip")).collect().length == 5)
    }
  }

  test("input_file_name is right for each row, on the columnar and the row path") {
    val place = Seq(input_file_name(), input_file_block_start(), input_file_block_length())
    def placed(rows: DataFrame) = rows.select(col("id") +: col("prediction") +: place: _*)
    val unnamed = blobs(30).withColumn("id", lit(-1L))
    for (input <- Seq(data, data.filter("id % 3 > 0"), data.coalesce(1))) {
      val query = likeSparks(scorer => placed(scorer.transform(input)))
      assert(Plans.operators(query).map(_.supportsColumnar) == Seq(input eq data))
    }
    likeSparks { scorer =>
      val parts = Seq(data.filter("id > 9"), unnamed).map(part => placed(scorer.transform(part)))
      parts.reduce(_ union _).coalesce(1)
    }
  }

  test("only rows whose outputs are read are scored, and only once") {
    val few = spark.range(10).toDF("id")
    assert(scoredRows(_.transform(data).filter("id < 2").select("prediction")) == 2)
    assert(scoredRows(_.transform(data).select("id")) == 0)
    assert(scoredRows(_.transform(data).filter("id < 9 and prediction > 0").select("id")) == 9)
    val joined = (scorer: Transformer) =>
      scorer.transform(data.join(few.hint("merge"), "id")).filter("prediction < 2")
    assert(Plans.operators(likeSparks(joined(_).select("id", "prediction"))).length == 1)
    assert(Plans.scoredRows(model.transform(data).filter("prediction > 0")) == 200)
    assert(Plans.scoredRows(model.setHandleInvalid("skip").transform(data.join(few, "id"))) == 10)
  }

  test("limits bound the work, and a sort before one keeps only the first rows") {
    assert(Plans.scoredRows(model.transform(data.limit(3)).repartition(2)) == 3)
    assert(Plans.scoredRows(model.transform(data).limit(3)) == 3)
    val top = likeSparks(_.transform(data.orderBy("id")).select("prediction").offset(2).limit(4))
    assert(Plans.scoredRows(top) == 4)
    assert(Plans.nodes(top).exists(_.isInstanceOf[TakeOrderedAndProjectExec]))
  }

  test("an invalid row fails only the queries that read its outputs") {
    val others = spark.range(8, 20).toDF("id")
    val queries = Seq[DataFrame => DataFrame](
      _.filter("id != 7").select("prediction"),
      _.filter(col("features").isNotNull).select("prediction"),
      _.select(when(col("features").isNotNull, col("prediction"))),
      _.filter("id = 7 or prediction = 1").select("id"),
      _.join(others, Seq("id"), "left_semi").select("prediction"),
      _.orderBy("id").select("id"),
      _.groupBy().count())
    for (query <- queries) likeSparks(scorer => query(scorer.transform(holed)))
    assertRefused("MUST NOT be Null")(model.transform(holed).select("probability").collect())
  }

  test("a filter on an output does not score the rows that an earlier join dropped") {
    val others = spark.range(8, 20).toDF("id")
    val inputs = Seq(
      holed.join(others, "id"),
      holed.repartition(3).join(others.hint("merge"), "id").join(others, Seq("id"), "left_semi"),
      holed.join(holed.filter("id not between 8 and 19"), Seq("id"), "left_anti"))
    val clean = reference.transform(data.join(others, "id"))
    for (input <- inputs; kept <- Seq("prediction > 0", "prediction = id % 3 or id = 9")) {
      for (columns <- Seq(Seq("id"), Seq("id", "prediction"))) {
        def query(scored: DataFrame) = scored.filter(kept).selectExpr(columns: _*)
        val ours = query(model.transform(input))
        assert(Plans.scoredRows(ours) == 12)
        assert(ours.collect().toSet == query(clean).collect().toSet)
      }
    }
    val repeated = spark.range(600).selectExpr("id % 200 as id")
    assert(Plans.scoredRows(model.transform(data).filter("prediction > 0").join(
      repeated,
      "id")) == 200)
  }

  test("a stream's state keeps the layout that its own query gave it") {
    val stream = spark.newSession().readStream.schema(data.schema).parquet(folderOf(data))
    val totals = stream.groupBy("label").agg(min("id").as("x"), max("id").as("y"), sum("id"))
    val assembled = totals.withColumn("features", expr("array(y, x, 0, 0, 0, 0)"))
    val query = model.transform(assembled).select("label", "prediction")
      .writeStream.format("noop").outputMode("complete")
      .option("checkpointLocation", scratch.resolve("layout").toString)
      .start()
    val plan = new java.io.ByteArrayOutputStream
    try {
      query.processAllAvailable()
      Console.withOut(plan)(query.explain())
    } finally query.stop()
    assert("functions=\\[min\\S+, max\\S+, sum".r.findFirstIn(plan.toString).nonEmpty, plan)
    assert(plan.toString.contains("FiresteelScoring"))
  }

  test("features that an aggregate, a join or another model made are scored in blocks") {
    val values = vector_to_array(col("features"))
    val names = (0 until 6).map(at => s"x$at")
    val flat =
      stored(data.select(col("id") +: names.indices.map(at => values(at).as(names(at))): _*))
    val assembler = new VectorAssembler().setInputCols(names.toArray).setOutputCol("features")
    val totals = names.map(name => min_by(col(name), col("id")).as(name))
    val grouped = flat.groupBy((col("id") % 9).as("id")).agg(totals.head, totals.tail: _*)
    val paired = flat.drop("x0").join(flat.select("id", "x0"), "id")
    for (input <- Seq(grouped, paired, flat)) {
      def scored(scorer: Transformer) = scorer.transform(assembler.transform(input))
      likeSparks(scored(_).select("id", "prediction"))
      likeSparks(scored(_).filter("prediction > 0").select("id"))
      val kept = likeSparks(scored(_).filter("prediction > 0").select("id", "prediction"))
      assert(Plans.operators(kept).length == 1)
    }
    val second = theirs().setLayers(Array(3, 3)).setFeaturesCol("probability")
      .setRawPredictionCol("r").setProbabilityCol("p").setPredictionCol("again")
      .fit(reference.transform(data))
    def chained(first: Transformer, next: Transformer) =
      next.transform(first.transform(data)).filter("again > 0").select("id", "again")
    val ours = chained(model, MultilayerPerceptronClassificationModel.fromSpark(second))
    assert(ours.collect().toSet == chained(reference, second).collect().toSet)
    assert(Plans.operators(ours).length == 2)
  }

  test("subqueries, cached results and local rows are scored in blocks") {
    val local = spark.createDataFrame(data.collectAsList(), data.schema)
    assert(scoredRows(_.transform(local).filter("id < 50").select("id", "prediction")) == 50)
    assert(scoredRows(_.transform(local).select("id")) == 0)
    assert(scoredRows(_.transform(local.union(data)).select("prediction")) == 400)
    likeSparks { scorer =>
      scorer.transform(data).createOrReplaceTempView("scores")
      spark.sql("""select id, (select avg(prediction) from scores) from range(20) as r
        where exists (select 1 from scores where scores.id = r.id and prediction > 0)""")
    }
    val cached = model.transform(data).cache()
    assert(Plans.scoredRows(cached.filter("prediction > 0")) == 0)
    assert(column(cached, "prediction") === column(reference.transform(data), "prediction"))
    cached.unpersist()
  }

  test("rows too wide for whole-stage code generation pass through without a projection") {
    val extras = (0 until 110).map { at =>
      val value = when(col("id") % 7 =!= at % 7, col("id") + at)
      (if (at % 3 == 0) value.cast("string") else value).as(s"extra$at")
    }
    val wide = stored(data.select(col("*") +: extras: _*))
    val query = likeSparks { scorer =>
      val predicted = scorer.transform(wide).drop("rawPrediction", "probability")
      predicted.withColumn("file", input_file_name())
    }
    assert(query.collect().forall(_.length == 115))
    assert(!Plans.nodes(model.transform(wide)).exists(_.isInstanceOf[ProjectExec]))
    assert(
      model.transform(wide).collect().map(_.toSeq.take(113)).toSet ==
        wide.collect().map(_.toSeq).toSet)
  }

  test("a session without the operator gives the same rows") {
    val expected = column(reference.transform(data), "prediction")
    model.transform(data).createOrReplaceGlobalTempView("shared")
    val stranger = spark.newSession().table("global_temp.shared")
    assert(Plans.scoresRowByRow(stranger))
    assert(column(stranger, "prediction") === expected)
    val session = spark.newSession()
    val scored = model.transform(session.read.parquet(folderOf(data)))
    session.experimental.extraStrategies = Nil
    assert(column(scored, "prediction").sorted === expected.sorted)
  }

  test("a session without the operator logs the rows that a task skips, once") {
    val rows = data.coalesce(1).withColumn("features", when(col("id") >= 3, col("features")))
    model.setHandleInvalid("skip").transform(rows).createOrReplaceGlobalTempView("skipping")
    val stranger = spark.newSession().table("global_temp.skipping")
    assert(Plans.scoresRowByRow(stranger))
    val lines = logged("firesteel.ml")(assert(stranger.collect().length == 197))
    assert(lines.count(_.startsWith("WARN transform skipped 3 invalid rows")) == 1, lines)
  }

  test("a stream's clone of the session has the operator, and skips rows") {
    val stream = spark.newSession().readStream.schema(holed.schema).parquet(folderOf(holed))
    val query = model.setHandleInvalid("skip").transform(stream)
      .groupBy("prediction").count()
      .writeStream.format("memory").queryName("counts").outputMode("complete")
      .option("checkpointLocation", scratch.resolve("counts").toString)
      .start()
    val plan = new java.io.ByteArrayOutputStream
    try {
      query.processAllAvailable()
      Console.withOut(plan)(query.explain())
    } finally query.stop()
    assert(plan.toString.split("FiresteelScoring").length == 2, plan)
    val expected = reference.transform(data.filter("id != 7")).groupBy("prediction").count()
    assert(stream.sparkSession.table("counts").collect().toSet == expected.collect().toSet)
  }

  test("every form of features gives the scores of single rows, from batches and from rows") {
    val random = new scala.util.Random(1)
    // Few distinct values make Parquet use a dictionary.
    val vectors =
      Seq.fill(2100)(Vectors.dense(Array.fill(6)(random.nextInt(3).toDouble)).compressed)
    val rows = numbered(partitioned(vectors.map(_ -> 0.0)))
    val expected = vectors.flatMap(reference.predictRaw(_).toArray).toArray
    val arrays = Seq("float", "double", "int").map { kind =>
      rows.withColumn("features", vector_to_array(col("features")).cast(s"array<$kind>"))
    }
    for (form <- rows +: arrays; input <- Seq(form, stored(form))) {
      assertClose(column(model.transform(input), "rawPrediction"), expected, 1e-5)
    }
  }

  test("skipping drops rows that are or become infinite, and no others") {
    val bad = Seq(Double.NaN, Double.NegativeInfinity, 1e39, -1e300)
    val good = blobs(5).collect().map(_.getAs[Vector](0)).toSeq
    val linear = ours().setLayers(Array(6, 3)).setPrecision("float").setMaxIter(1)
      .setInitialWeights(Vectors.dense(Array.fill(21)(1.0))).fit(blobs(9))
    val overflowing = Vectors.dense(Array.fill(6)(3e38))
    for (row <- overflowing +: bad.map(value => Vectors.sparse(6, Seq(2 -> value)))) {
      val rows = partitioned((good ++ Seq(row, row.toDense) ++ good).map(_ -> 0.0))
      val skipping = linear.copy(ParamMap(linear.handleInvalid -> "skip"))
      for (input <- Seq(rows, stored(rows))) {
        assert(
          column(skipping.transform(input), "rawPrediction") ===
            column(linear.transform(partitioned((good ++ good).map(_ -> 0.0))), "rawPrediction"))
        assert(skipping.transform(input).count() == 10)
        assertRefused("drop the row")(linear.transform(input).collect())
      }
    }
  }
}
