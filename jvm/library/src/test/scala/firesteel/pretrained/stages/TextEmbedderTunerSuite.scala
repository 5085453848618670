package firesteel.pretrained.stages

import scala.util.Random

import org.apache.spark.ml.{Pipeline, PipelineModel}
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.functions.{col, lit}

import firesteel.ml.{TextEmbedder, TextEmbedderTuner}
import firesteel.nn.io.NetworkWeights
import firesteel.pretrained.PublishedSuite

class TextEmbedderTunerSuite extends PublishedSuite {
  private type Pair = (String, String, String, Double)

  /** One query has two positives, one positive has two queries, and one query is a positive too. */
  private val tangled: Seq[Pair] = Seq(
    ("a dress", "the dress runs small", "i love it", 1.0),
    ("a dress", "a small dress", null, 2.0),
    ("small", "the dress runs small", "a word", 0.5),
    ("i love it", "a review", "a word", 1.0),
    ("on and on", "word and word", "a review", 3.0))

  private def frame(pairs: Seq[Pair]): DataFrame =
    spark.createDataFrame(pairs).toDF("text", "answer", "wrong", "weight").coalesce(1)

  /** Each answer has its query's letters in another order. */
  private def anagrams(count: Int, seed: Int): Seq[Pair] = {
    val random = new Random(seed)
    Seq.fill(count) {
      val letters = random.shuffle("abcdefghiklmnoprstu".toVector).take(4)
      (letters.mkString(" "), ("it" +: letters.reverse.map(_.toString)).mkString(" "), null, 1.0)
    }
  }

  private def tuner(base: String): TextEmbedderTuner =
    new TextEmbedderTuner().setBaseModel(base).setPairCol("answer").setMaxIter(1)

  private def embed(embedder: TextEmbedder, texts: Seq[String]): Map[String, Array[Double]] =
    texts.zip(embeddings(embedder.transform(textRows(texts)))).toMap

  /** The weighted mean loss and recall at 10, straight from their definitions. */
  private def naive(
      pairs: Seq[Pair],
      ofQueries: TextEmbedder,
      ofAnswers: TextEmbedder): Array[Double] = {
    val all = pairs.flatMap(pair => pair._2 +: Option(pair._3).toSeq).distinct
    val (queries, answers) = (embed(ofQueries, pairs.map(_._1)), embed(ofAnswers, all))
    val terms = for ((query, answer, _, weight) <- pairs) yield {
      val right =
        pairs.filter(_._1 == query).map(_._2) ++ Seq(query).filter(_ => ofQueries eq ofAnswers)
      def logit(text: String): Double = 20 * cosine(queries(query), answers(text))
      val rivals = all.filterNot(right.contains).map(logit(_) - logit(answer))
      val isFound = rivals.count(_ >= 0) < 10
      (weight * math.log1p(rivals.map(math.exp).sum), if (isFound) weight else 0.0)
    }
    Array(terms.map(_._1).sum, terms.map(_._2).sum).map(_ / pairs.map(_._4).sum)
  }

  private def flat(learned: NetworkWeights): Seq[Double] =
    (learned.weights +: learned.tables).flatMap(_.toDoubles.toSeq)

  for (kind <- Seq("sentences", "distilbert")) {
    test(
      s"a step on $kind follows the gradient of the loss, in which no right answer is a negative") {
      val base = tinyWithoutDropout(kind)
      val rate = 1e-3
      val stage = tuner(base).setNegativeCol("wrong").setWeightCol("weight").setPrecision("double")
      stage.setSolver("sgd").setStepSize(rate).setWeightDecay(0).setMaxGradNorm(0).setNumWorkers(1)
      val tuned = stage.fit(frame(tangled))
      val start = TextEmbedder.pretrained(base)
      val before = start.learned.in(firesteel.nn.Precision.Double)
      val gradient = flat(before).zip(flat(tuned.learned)).map { case (was, is) =>
        (was - is) / rate
      }
      def lossAt(direction: Seq[Double], distance: Double): Double = {
        val moved = before.copy(weights = before.weights.copy, tables = before.tables.map(_.copy))
        val steps = direction.iterator
        for (values <- moved.weights +: moved.tables; at <- 0 until values.length)
          values(at) += distance * steps.next()
        val embedder = new TextEmbedder("moved", start.modelSpec, moved).setPrecision("double")
        naive(tangled, embedder, embedder)(0)
      }
      assertClose(tuned.summary.objectiveHistory.take(1), Array(lossAt(gradient, 0)), 1e-5)
      // Each direction is a random half of the gradient, so that an error in any part would show.
      for (seed <- 1 to 2) {
        val random = new Random(seed)
        val direction = gradient.map(_ * random.nextInt(2)).toVector
        val slope = direction.map(value => value * value).sum
        val distance = 0.003 / slope
        val measured = (lossAt(direction, distance) - lossAt(direction, -distance)) / (2 * distance)
        assertClose(Array(measured), Array(slope), 2e-3)
      }
    }
  }

  test("validation ranks all held-out pairs together, however they are partitioned") {
    val held = anagrams(150, 2).zipWithIndex.map { case (pair, at) =>
      pair.copy(_4 = 1.0 + at % 3)
    } ++ tangled
    val rows = frame(anagrams(64, 1)).withColumn("held", lit(false))
      .union(frame(held).withColumn("held", lit(true)).repartition(3))
    val stage = tuner(tiny("bert")).setNegativeCol("wrong").setWeightCol("weight")
    stage.setValidationIndicatorCol("held").setPrompt("review ").setPairPrompt("the word ")
    val tuned = stage.fit(rows)
    val expected = naive(held, tuned, TextEmbedder.load(saved(tuned)).setPrompt("the word "))
    assert(expected(1) > 0.05 && expected(1) < 1)
    assertClose(column(tuned.summary.history, "validationLoss"), expected.take(1), 1e-4)
    assertClose(column(tuned.summary.history, "validationMetric"), expected.drop(1), 1e-6)
  }

  test("many validation rows are grouped by their texts, and not by their order") {
    val held = frame(anagrams(2100, 2)).withColumn("held", lit(true))
    val stage = tuner(tiny("distilbert")).setValidationIndicatorCol("held")
    val figures = for (rows <- Seq(held, held.orderBy("answer").repartition(3))) yield {
      val all = frame(anagrams(8, 1)).withColumn("held", lit(false)).union(rows)
      stage.fit(all).summary.history.select("validationLoss", "validationMetric").head()
    }
    assert(figures.head == figures.last)
  }

  test("it learns in a pipeline, keeps frozen parts, and resumes from a checkpoint") {
    val stage = tuner(tiny("mpnet")).setMaxIter(3).setStepSize(0.005).setOutputCol("embedding")
    stage.setFrozen(Array("backbone.embeddings"))
    val (rows, unseen) = (frame(anagrams(320, 1)), anagrams(60, 2))
    val pipeline = Pipeline.load(saved(new Pipeline().setStages(Array(stage))))
    val tuned = PipelineModel.load(saved(pipeline.fit(rows))).stages.head.asInstanceOf[TextEmbedder]
    val start = TextEmbedder.pretrained(stage.getBaseModel).setPrecision("float")
    assert(naive(unseen, tuned, tuned)(0) < naive(unseen, start, start)(0) / 2)
    assert(tuned.learned.tables.head.toDoubles.sameElements(start.learned.tables.head.toDoubles))
    assert(!tuned.hasSummary && tuned.getPrecision == "float")
    var epochs = 0
    stage.setCheckpointPath(newPath()).addListener { _ =>
      epochs += 1
      require(epochs != 2, "killed")
    }
    assertRefused("killed")(stage.fit(rows))
    val resumed = stage.fit(rows)
    assert(epochs == 3 && flat(resumed.learned) == flat(tuned.learned))
    assert(resumed.summary.totalIterations == 3 && resumed.summary.stepSize == 0.005)
  }

  test("savePretrained keeps the modules, the prompt and the length") {
    for (kind <- Seq("sentences", "roberta"); prompt <- Seq("", "the word ")) {
      val stage = tuner(tiny(kind)).setPrompt(prompt).setPairPrompt(prompt).setMaxLength(20)
      val (tuned, path) = (stage.fit(frame(tangled)), newPath())
      tuned.savePretrained(path)
      val again = TextEmbedder.pretrained(path).setPrecision("float")
      assert(
        again.transform(textRows()).collect().toSeq == tuned.transform(textRows()).collect().toSeq)
      assertRefused("already exists")(tuned.savePretrained(path))
    }
  }

  test("rows and settings that cannot train are refused, or skipped") {
    val (base, rows) = (tiny("sentences"), frame(tangled))
    assertRefused("Set pairCol")(new TextEmbedderTuner().setBaseModel(base).fit(rows))
    assertRefused("weight", "string")(tuner(base).setNegativeCol("weight").fit(rows))
    assertRefused("l-bfgs", "adam or sgd")(tuner(base).setSolver("l-bfgs").fit(rows))
    assertRefused("maxIter must be 1")(tuner(base).setMaxIter(0).fit(rows))
    assertRefused("no negatives")(tuner(base).setBatchSize(1).fit(rows))
    assertRefused("no negatives")(tuner(base).fit(rows.limit(1)))
    assertRefused("no rows to train on")(tuner(base).fit(rows.limit(0)))
    assertRefused("no prompt 'passage'")(tuner(base).setPairPromptName("passage").fit(rows))
    assertRefused("same number of tokens")(tuner(base).setPairPromptName("document").fit(rows))
    assertRefused("no rows to validate on")(
      tuner(base).setValidationIndicatorCol("held").fit(rows.withColumn("held", col("weight") < 0)))
    assertRefused("input is null", "handleInvalid")(tuner(base).setPairCol("wrong").fit(rows))
    val skipping = tuner(base).setPairCol("wrong").setHandleInvalid("skip")
    assert(skipping.fit(rows).summary.skippedRows == 1)
  }
}
