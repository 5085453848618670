package firesteel.ml.operator

import java.util.concurrent.{Callable, Executors}

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.sql.functions._
import org.apache.spark.sql.types.MetadataBuilder

import firesteel.{Firesteel, Passing, SparkSuite}
import firesteel.ml.{MultilayerPerceptronClassificationModel, NetworkClassifier}
import firesteel.nn.DenseTensor

class TransformSuite extends SparkSuite {
  private lazy val reference = theirs().fit(blobs(80))
  private def model =
    MultilayerPerceptronClassificationModel.fromSpark(reference).setPrecision("double")
  private val outputs = Seq("rawPrediction", "probability", "prediction")

  test("outputs and schema match Spark's for any rows in a partition") {
    val data = blobs(0, 1, 959, 960, 961)
    val actual = model.transform(data)
    val expected = reference.transform(data)
    assert(actual.schema == expected.schema)
    for (name <- outputs) assertClose(column(actual, name), column(expected, name), 1e-12)
    assertClose(
      column(model.setPrecision("float").transform(data), "probability"),
      column(expected, "probability"),
      1e-5)
  }

  test("any choice of output columns, and thresholds, match Spark's") {
    for {
      wanted <- outputs.toSet.subsets()
      thresholds <- Seq(Array(0.9, 0.05, 0.3), Array(0.5, 0.0, 0.5))
    } {
      def ifWanted(name: String) = if (wanted(name)) name else ""
      val theirs = reference
        .copy(org.apache.spark.ml.param.ParamMap.empty)
        .setThresholds(thresholds)
        .setRawPredictionCol(ifWanted("rawPrediction"))
        .setProbabilityCol(ifWanted("probability"))
        .setPredictionCol(ifWanted("prediction"))
      val ours = MultilayerPerceptronClassificationModel.fromSpark(theirs).setPrecision("double")
      val actual = ours.transform(blobs(40))
      val expected = theirs.transform(blobs(40))
      assert(actual.schema == expected.schema)
      // Spark forgets the thresholds when the prediction is its only output.
      val complete = theirs.setRawPredictionCol(outputs.head).transform(blobs(40))
      for (name <- wanted) assertClose(column(actual, name), column(complete, name), 1e-12)
    }
  }

  test("single rows match Spark's, from many threads at once, and ignore thresholds") {
    val shared = model.setThresholds(Array(0.9, 0.01, 0.9))
    val rows = blobs(300).collect().map(_.getAs[Vector](0))
    val expected = rows.flatMap { x =>
      val scores = reference.predictRaw(x).toArray ++ reference.predictProbability(x).toArray
      scores :+ reference.predict(x)
    }
    val score: Callable[Array[Double]] = () =>
      rows.flatMap { x =>
        val scores = shared.predictRaw(x).toArray ++ shared.predictProbability(x.toSparse).toArray
        scores :+ shared.predict(x)
      }
    val pool = Executors.newFixedThreadPool(6)
    try Seq.fill(6)(pool.submit(score)).foreach(result => assertClose(result.get, expected, 1e-12))
    finally pool.shutdown()
    assertRefused("has 2 features", "takes 6")(shared.predict(Vectors.zeros(2)))
    assertNothingLive()
  }

  test("other columns pass through untouched, with their metadata") {
    val unit = new MetadataBuilder().putString("unit", "m").build()
    val data = blobs(700, 300)
      .selectExpr(
        "*",
        "monotonically_increasing_id() as `a.b`",
        "date_from_unix_date(-141430) as skippedDay",
        "cast(x'ff00c3' as string) as notUtf8",
        "map(label, array(named_struct('v', features, 'n', null))) as nested",
        "cast(label as decimal(38, 18)) as exact",
        "make_interval(1, 2, 3) as span")
      .withColumn("tagged", lit(1).as("tagged", unit))
    val scored = model.transform(data)
    assert(scored.schema.take(data.schema.length) == data.schema.toSeq)
    val shown =
      Seq("`a.b`", "unix_date(skippedDay)", "hex(notUtf8)", "nested", "exact", "span", "features")
    assert(scored.selectExpr(shown: _*).collect() === data.selectExpr(shown: _*).collect())
    val pruned = "nested[label][0].v"
    assert(scored.selectExpr(pruned).collect() === data.selectExpr(pruned).collect())
  }

  test("columns read from Parquet, without generated code too, pass through") {
    val path = newPath()
    blobs(50).selectExpr("*", "array(struct(label, 'x' as s)) as nested").write.parquet(path)
    for (mode <- Seq("CODEGEN_ONLY", "NO_CODEGEN")) {
      val session = spark.newSession()
      session.conf.set("spark.sql.codegen.factoryMode", mode)
      session.conf.set("spark.sql.codegen.wholeStage", mode == "CODEGEN_ONLY")
      val data = session.read.parquet(path)
      assert(
        model.transform(data).drop("rawPrediction", "probability").collect() ===
          reference.transform(data).drop("rawPrediction", "probability").collect())
    }
  }

  test("a prediction stays on its row when the input changes on every read") {
    val noise = udf(() => Vectors.dense(Array.fill(6)(scala.util.Random.nextGaussian())))
      .asNondeterministic()
    val data = spark.range(0, 2500, 1, 2).select(noise().as("features"))
    for (row <- model.transform(data).collect()) {
      assertClose(
        row.getAs[Vector](1).toArray,
        reference.predictRaw(row.getAs[Vector](0)).toArray,
        1e-12)
    }
  }

  test("the result can be joined, filtered and scored again by the input's own columns") {
    val data = blobs(30, 30).withColumn("id", monotonically_increasing_id()).alias("d")
    val scored = model.transform(data)
    val selected = scored.select(data("id"), col("d.label"))
    assert(selected.collect() === data.select("id", "label").collect())
    val joins = Seq(
      scored.join(data, "id"),
      data.join(scored, "id"),
      scored.join(scored.drop("prediction"), "id"))
    for (joined <- joins) {
      assert(
        column(joined.orderBy("id"), "prediction") ===
          column(reference.transform(data), "prediction"))
    }
    val doubled = scored.union(scored)
    assert(doubled.filter(data("label") === 1).count() == 2 * data.filter("label = 1").count())
    val again = model
      .setRawPredictionCol("r")
      .setProbabilityCol("")
      .setPredictionCol("")
      .transform(scored)
    assert(column(again, "r") === column(again, "rawPrediction"))
    assert(again.select(data("id"), scored("prediction")).count() == 60)
  }

  test("a cached input is read from its cache, and any kind of query can be the input") {
    val cached = blobs(20).cache()
    val plan = model.transform(cached).queryExecution.optimizedPlan
    assert(plan.toString.contains("InMemoryRelation"))
    cached.createOrReplaceTempView("blobs")
    val queries = Seq(
      "with t as (select * from blobs) select * from t union all select * from t",
      "select first(features) as features from blobs where label < (select max(label) from blobs) group by label order by label",
      "select b.features, rank() over (order by c.label) from blobs b join blobs c using (features) order by 1")
    for (query <- queries.map(spark.sql) :+ cached.observe("seen", count(lit(1)))) {
      assert(
        model.transform(query).select("features", "prediction").collect() ===
          reference.transform(query).select("features", "prediction").collect())
    }
    cached.unpersist()
  }

  test("the network runs once for each row, in blocks, however many columns are added") {
    val passing = new NetworkClassifier().setNetwork(Counting).setMaxIter(0).fit(blobs(1))
    Counting.batches.clear()
    passing.transform(blobs(1000)).filter("prediction >= 0").collect()
    assert(Counting.batches.toArray.toSeq == Seq(960, 40))
  }

  test("a null row, or one of the wrong size, is refused") {
    assertRefused("has 7 features", "takes 6")(
      model.transform(partitioned(Seq(Vectors.zeros(7) -> 0.0))).collect())
    assertRefused("MUST NOT be Null")(model.transform(partitioned(Seq((null, 0.0)))).collect())
  }

  test("a task that fails or stops early frees its network") {
    val scored = model.transform(blobs(3000))
    assert(scored.take(1).length == 1)
    assertRefused("boom")(
      scored.select(raise_error(concat(lit("boom"), col("prediction")))).collect())
    assert(Firesteel.liveHandles == 0)
  }

  test("predict in a UDF frees its network as the task ends") {
    val shared = model
    val predicted =
      blobs(9, 9).select(udf((x: Vector) => shared.predict(x)).apply(col("features")).as("p"))
    assert(column(predicted, "p") === column(reference.transform(blobs(9, 9)), "prediction"))
    assert(Firesteel.liveHandles == 0)
  }

  test("an input column that differs from an output in case alone is not replaced") {
    assertRefused("'prediction'", "'Prediction'")(
      model.transform(blobs(1).withColumn("Prediction", lit(1))))
  }

  test("a stream is scored, and keeps its watermark") {
    val source = newPath()
    val data = blobs(25, 25).withColumn("time", timestamp_seconds(lit(60)))
    data.write.parquet(source)
    val stream = spark.readStream
      .schema(data.schema)
      .option("maxFilesPerTrigger", 1)
      .parquet(source)
      .withWatermark("time", "1 hour")
    // Deduplication within a watermark is refused unless the event-time column survives.
    val query = model
      .transform(stream)
      .withColumn("key", col("features").cast("string"))
      .dropDuplicatesWithinWatermark("key")
      .writeStream
      .format("memory")
      .queryName("scored")
      .option("checkpointLocation", scratch.resolve("stream").toString)
      .start()
    try query.processAllAvailable()
    finally query.stop()
    def pairs(frame: org.apache.spark.sql.DataFrame) =
      frame.select("features", "prediction").collect().toSet
    assert(pairs(spark.table("scored")) == pairs(reference.transform(data)))
  }
}

/** Passes rows on, and records the size of each batch. */
object Counting extends Passing {
  val batches = new java.util.concurrent.ConcurrentLinkedQueue[Int]

  override def forward(input: DenseTensor, training: Boolean): Unit = batches.add(input.rows)
}
