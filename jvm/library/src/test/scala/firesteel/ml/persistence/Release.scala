package firesteel.ml.persistence

import java.io.File

import org.apache.spark.ml.linalg.{Vector, Vectors}
import org.apache.spark.ml.{Estimator, Transformer}
import org.apache.spark.sql.{DataFrame, SparkSession}

import firesteel.SparkSuite
import firesteel.ml.{
  DeepBeliefNetwork,
  ImageClassificationModel,
  ImageClassifier,
  MultilayerPerceptronClassifier,
  MultilayerPerceptronRegressor,
  NetworkClassifier,
  NetworkRegressor,
  RestrictedBoltzmannMachine,
  TabularClassifier,
  TabularRegressor,
  TextClassificationModel,
  TextClassifier,
  NetworkTransformer
}
import firesteel.nn._
import firesteel.pretrained.TinyModels

/** The fits whose files every later release must open. Never write them again. */
object Release {
  def folder(format: Int) = new File(s"tests/fixtures/format-$format").getAbsolutePath

  def rows(spark: SparkSession, partitions: Int): DataFrame = {
    val labelled = spark.sparkContext.parallelize(0 until 48, partitions).map { row =>
      val features = Array.tabulate(18)(i => (row * (i + 3) % 17 + row % 3 * (i % 4)) / 16.0)
      (Vectors.dense(features), row % 3.0)
    }
    spark.createDataFrame(labelled).toDF("features", "label")
  }

  /** It has every kind of module that format 1 had. */
  private val everything = {
    val stem = Graph.input.into(Conv2d(4, 3, padding = 1).named("stem"), BatchNorm(), ReLU())
    Sequential(
      Graph(Graph.concat(Graph.sum(stem, stem.into(GELU())), Graph.input)),
      Sum(Identity(), LocalResponseNorm(3), Softmax()),
      Concat(MaxPool2d(2, 1), AvgPool2d(2, 1)),
      BatchNorm(moments = Moments.Batches),
      LeakyReLU(0.1),
      GlobalAvgPool2d(),
      Flatten(),
      Dropout(0.1),
      Linear(5),
      Tanh(),
      Sigmoid(),
      Linear(3))
  }

  def quasiNewton =
    new MultilayerPerceptronClassifier()
      .setLayers(Array(18, 4, 3))
      .setPrecision("double")
      .setMaxIter(3)
      .setThresholds(Array(0.3, 0.3, 0.4))

  def inRounds =
    new NetworkClassifier()
      .setNetwork(everything)
      .setInputShape(Array(2, 3, 3))
      .setChannelMean(Array(0.5, 0.4))
      .setChannelStd(Array(0.3))
      .setBatchSize(4)
      .setNumWorkers(2)
      .setStepSize(0.05)
      .setMaxIter(3)

  def estimators =
    Seq[Estimator[_]](
      quasiNewton,
      inRounds,
      new MultilayerPerceptronRegressor()
        .setLayers(Array(18, 4, 1))
        .setActivation("relu")
        .setBatchNorm(true)
        .setSolver("sgd")
        .setMomentum(0.9)
        .setLoss("huber")
        .setMaxIter(3),
      new NetworkRegressor()
        .setNetwork(Sequential(Linear(2).named("code"), Linear(18)))
        .setLabelCol("features")
        .setOutputLayer("code")
        .setMaxIter(3))

  // Format 2 adds what follows.

  def ratings(spark: SparkSession, partitions: Int): DataFrame =
    spark.range(0, 96, 1, partitions).selectExpr(
      "id",
      "int(id * id % 13 % 11) as user",
      "slice(array(int(id % 6), int(id % 4), 5), 1, int(id % 4)) as tags",
      "id % 5 / 4 as age",
      "array(id % 2, int(id % 3 = 0)) as likes",
      "id * id % 13 % 3 + id % 4 / 2 as label")

  def towersOf(bag: EmbeddingBag, outputs: Int = 1): Module = {
    val user = Graph.inputNamed("user").into(Embedding(11, 3).named("users"))
    val tags = Graph.inputNamed("tags").into(bag.named("bags"))
    val age = Graph.inputNamed("age").into(Linear(3), Tanh())
    Graph(Graph.product(user, Graph.sum(tags, age)).into(Linear(outputs).named("head")))
  }

  def towers =
    new NetworkRegressor()
      .setNetwork(towersOf(EmbeddingBag(6, 3, "sum").withPaddingIndex(5)))
      .setBatchSize(4)
      .setNumWorkers(2)
      .setStepSize(0.1)
      .setBeta1(0.8)
      .setWeightDecay(0.01)
      .setWeightDecayFactors(Map("*bias" -> 0.0))
      .setStepSizeFactors(Map("head" -> 0.5))
      .setMaxIter(3)

  def severalLabels =
    new NetworkClassifier()
      .setNetwork(towersOf(EmbeddingBag(6, 3, "max"), outputs = 2))
      .setLabelCol("likes")
      .setLoss("binaryCrossEntropy")
      .setLabelSmoothing(0.1)
      .setClassWeights(Array(1.0, 2.0))
      .setMaxIter(3)

  def cells(spark: SparkSession): DataFrame =
    ratings(spark, 1).selectExpr(
      "if(id % 7 = 0, null, age) as age",
      "id % 19 as shop",
      "date_add(date'2020-01-01', int(id * 9)) as day",
      "transform(tags, tag -> string(tag)) as tags",
      "label")

  def ofCells =
    Seq[Estimator[_]](
      new TabularClassifier()
        .setInputCols(Array("shop", "tags"))
        .setCategoricalCols(Array("shop"))
        .setPredictedLabelCol("")
        .setEnsembleSize(1)
        .setMaxIter(3),
      new TabularRegressor()
        .setQuantileProbabilities(Array(0.3, 0.8))
        .setEnsembleSize(1)
        .setMaxIter(3))

  /** Its epochs do not depend on their number, so that a checkpoint can go on. */
  def steadyOnCells =
    new TabularRegressor().setEnsembleSize(
      1).setSchedule("constant").setWarmupFraction(0).setPatience(5).setMaxIter(3)

  def documents(spark: SparkSession): DataFrame = {
    val rows = Seq.tabulate(4) { row =>
      (TinyModels.texts(row), TinyModels.pictures(row % TinyModels.pictures.length), row % 2.0)
    }
    spark.createDataFrame(rows).toDF("text", "content", "label").coalesce(1)
  }

  def ofTexts = new TextClassifier().setBaseModel("owner/text").setMaxLength(20).setMaxIter(1)

  def ofImages =
    new ImageClassifier().setBaseModel("owner/image").setFrozen(Array(
      "backbone")).setAugment(true).setMaxIter(1)

  def series(spark: SparkSession): DataFrame =
    ratings(spark, 1).selectExpr(
      "transform(sequence(0, int(id % 4)), step -> array(age - step, id % 3 / 2)) as features",
      "label")

  /** Its two workers send changes in slices. */
  def ofSeries =
    new NetworkRegressor()
      .setNetwork(Sequential(
        Conv1d(3, 2, dilation = 2, padding = "causal"),
        LSTM(3, numLayers = 2, bidirectional = true),
        GRU(2),
        Sum(LastStep(), MeanOverSteps()),
        Linear(1)))
      .setBatchSize(4)
      .setNumWorkers(2)
      .setStepSize(0.02)
      .setMaxIter(3)

  def beliefs =
    Seq[Estimator[_]](
      new RestrictedBoltzmannMachine().setHiddenSize(3).setVisibleUnits("gaussian").setMaxIter(2),
      new DeepBeliefNetwork().setHiddenSizes(Array(4, 2)).setPersistent(true).setMaxIter(2))

  def shares(spark: SparkSession): DataFrame =
    ratings(spark, 1).selectExpr("array(age, id % 2, id % 3 / 2) as features")

  /** A published model is built again from its files, and must find its weights by these names. */
  def weightNames(tiny: String => String): String = {
    val models = TinyModels.OfText.map(kind => TextClassificationModel.pretrained(tiny(kind))) ++
      TinyModels.OfImages.map(kind => ImageClassificationModel.pretrained(tiny(kind)))
    val graphs = models.map((model: NetworkTransformer) => model.spec.graph)
    graphs.map(_.parameters.map(_.name).mkString("", " ", "\n")).mkString
  }

  /** All that a model adds to the first rows. */
  def outputs(model: Transformer, data: DataFrame): Array[Double] =
    model
      .transform(data)
      .head(4)
      .flatMap(_.toSeq.drop(data.columns.length))
      .flatMap {
        case vector: Vector => vector.toArray.toSeq
        case floats: collection.Seq[_] => floats.map(_.asInstanceOf[Float].toDouble)
        case number => Seq(number.asInstanceOf[Double])
      }

  /** Writes the files of the newest format, into the folder that it is given. */
  def main(args: Array[String]): Unit = {
    new Format3Suite().write(args(0))
    SparkSuite.session.stop()
  }
}
