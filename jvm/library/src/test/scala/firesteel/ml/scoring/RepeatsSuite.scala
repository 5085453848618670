package firesteel.ml.scoring

import java.nio.ByteBuffer
import java.nio.charset.StandardCharsets.UTF_8

import scala.collection.mutable
import scala.util.Random

import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.functions.{col, udf}
import org.apache.spark.unsafe.types.UTF8String

import firesteel.data.Content
import firesteel.ml.operator.Plans
import firesteel.ml.{ImageEmbedder, TextClassificationModel, TextEmbedder}
import firesteel.nn.{Flatten, Linear, Sequential}
import firesteel.pretrained.{PublishedSuite, TinyModels}

/** A text or an image that repeats is scored once, and nothing else about the result changes. */
class RepeatsSuite extends PublishedSuite {
  import TinyModels.{pictures, texts}

  private lazy val embedder = TextEmbedder.pretrained(tiny("bert"))

  private def contentOf(text: String) = Content(Seq(ByteBuffer.wrap(text.getBytes(UTF_8))))
  private def values(scored: DataFrame) = embeddings(scored).map(Option(_).map(_.toSeq))

  /** The rows that were scored, and those that were repeats. */
  private def counts(scored: DataFrame) =
    Plans.scoredRows(scored) -> Plans.operators(scored).head.metrics("repeatedRows").value

  private def files(rows: Seq[(String, Array[Byte])]) =
    spark.createDataFrame(rows).toDF("path", "content").coalesce(1)

  test("repeats get their own rows' results in order, from rows and from Parquet's batches") {
    val random = new Random(2)
    val picks = Seq.fill(700)(random.nextInt(texts.length + 1))
    val rows = textRows(picks.map(texts.lift(_).orNull))
    val path = newPath()
    rows.write.parquet(path)
    val alone = values(embedder.transform(textRows()))
    val distinct = texts.length + picks.count(_ == texts.length)
    for (source <- Seq(rows, spark.read.parquet(path))) {
      assert(values(embedder.transform(source)) == picks.map(alone.lift(_).flatten))
      assert(counts(embedder.transform(source)) == (distinct -> (700 - distinct)))
    }
  }

  test("a pair repeats only if both of its texts do") {
    val pairs = Seq("on" -> "it", "it" -> "on", "onit" -> "", "" -> "onit", "on" -> "on")
    val model = TextClassificationModel.pretrained(tiny("bert")).setPairCol("next")
    def scored(rows: Seq[(String, String)]) =
      model.transform(spark.createDataFrame(rows).toDF("text", "next").coalesce(1))
    val alone = column(scored(pairs), "rawPrediction").toSeq
    assert(column(scored(pairs ++ pairs), "rawPrediction").toSeq == alone ++ alone)
    assert(counts(scored(pairs ++ pairs)) == (5 -> 5))
  }

  test("texts with the same hash are told apart") {
    val random = new Random(3)
    val byHash = mutable.Map.empty[Int, String]
    val words = Seq("on", "it", "and", "dress", "word")
    val sentences = Iterator.continually(Seq.fill(20)(words(random.nextInt(5))).mkString(" "))
    val second =
      sentences.find(text => byHash.getOrElseUpdate(contentOf(text).hashCode, text) != text).get
    val scored = embedder.transform(textRows(Seq(byHash(contentOf(second).hashCode), second)))
    assert(values(scored).distinct.length == 2 && counts(scored) == (2 -> 0))
  }

  test("every repeat of a truncated text is counted") {
    val rows = textRows(Seq.fill(150)(Seq(texts.last, "on")).flatten)
    val lines = logged("firesteel.ml")(embedder.transform(rows).collect())
    assert(lines.contains("WARN truncated 150 texts of a partition to 151 tokens"))
  }

  test("an input's expression is evaluated once for each row") {
    val calls = spark.sparkContext.longAccumulator
    val text = udf((id: Long) => { calls.add(1L); "on " * (id % 3).toInt })
    embedder.transform(spark.range(
      0,
      9,
      1,
      1).select(text(col("id")).as("text"))).select("embedding").collect()
    assert(calls.sum == 9)
  }

  test("copies of a file are scored once, but each damaged copy is named or skipped by itself") {
    val model = ImageEmbedder.pretrained(tiny("vit"))
    val damaged = pictures(1).take(60)
    val rows = files(Seq(
      "a" -> pictures(0),
      "b" -> damaged,
      "c" -> pictures(0),
      "d" -> damaged,
      "e" -> null))
    // The expression reads the outputs of the last damaged copy, and not those of the first.
    assertRefused("The image 'd' is invalid")(
      model.transform(rows).selectExpr("if(path = 'b', null, embedding)").collect())
    val first = values(model.setHandleInvalid("skip").transform(pictureRows())).head
    val lines =
      logged("firesteel.ml")(assert(values(model.transform(rows)) == Seq(first, first, None)))
    assert(lines.exists(line => line.contains("skipped 2 invalid rows") && line.contains("'b'")))
    assert(counts(model.transform(rows)) == (4 -> 1))
  }

  test("the same pixels with another height are another image") {
    val rows = spark.range(0, 4, 1, 1).selectExpr(
      "named_struct('origin', string(id), 'height', int(2 + id % 2), 'width', int(3 - id % 2), " +
        "'nChannels', 1, 'mode', 0, 'data', X'00FF40C02080') as content")
    val scored = ImageEmbedder.pretrained(tiny("vit")).transform(rows)
    val found = values(scored)
    assert(found(0) != found(1) && found.take(2) == found.drop(2) && counts(scored) == (2 -> 2))
  }

  test("a user's own network scores a repeated image once too") {
    val rows = pictureRows(pictures ++ pictures).withColumn("label", col("id") % 2)
    val model = adam().setNetwork(Sequential(Flatten(), Linear(2))).setFeaturesCol("content")
      .setResize("crop").setInputShape(Array(3, 4, 4)).setMaxIter(0).fit(rows)
    val scored = model.transform(rows)
    val halves = column(scored, "rawPrediction").toSeq.grouped(2 * pictures.length).toSeq
    assert(halves(0) == halves(1) && counts(scored) == (pictures.length -> pictures.length))
  }

  test("the window forgets what was used longest ago, and takes nothing that is too large") {
    val window = new RecentScores(maxBytes = 35000)
    def add(text: String, bytes: Int) =
      window.add(contentOf(text), new KnownScores(new Array(bytes)))
    Seq("a", "b", "c").foreach(add(_, 10000))
    window.get(contentOf("a"))
    add("d", 10000)
    add("e", 35000)
    assert("abcde".filter(name => window.get(contentOf(name.toString)).nonEmpty) == "acd")
  }

  test("a task that borrows no cores still shares the heap for repeats with the others") {
    val job = Plans.operators(embedder.transform(textRows())).head.scores.job
    def repeats(executorCores: Int) = spark.sparkContext.parallelize(Seq("on"), 1).map { text =>
      val scorer = job.startInTask(Array(0), executorCores, borrowsCores = false)
      val row = InternalRow(UTF8String.fromString(text))
      try for (_ <- 1 to 2) scorer.score(1, _ => row)
      finally scorer.close()
      (scorer.repeatedRows, scorer.blocksAtOnce())
    }.first()
    assert(repeats(executorCores = 2) == (1 -> 1))
    // So many tasks leave each a window that is too small for one text.
    assert(repeats(executorCores = 10000000) == (0 -> 1))
  }

  test("texts that outgrow the window are scored again, with the same results") {
    val rows = spark.range(
      0,
      12,
      1,
      1).selectExpr("repeat('on ', int(id % 6)) || repeat(' ', 4000000) as text")
    val scored = embedder.transform(rows).select("embedding")
    val found = values(scored)
    assert(found.distinct.length == 6 && found.take(6) == found.drop(6))
    assert(counts(scored)._1 > 6)
  }
}
