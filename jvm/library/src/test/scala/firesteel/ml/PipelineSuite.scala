package firesteel.ml

import java.nio.file.{Files, Paths}

import org.apache.commons.lang3.SerializationUtils
import org.apache.spark.ml.classification.{
  OneVsRest,
  OneVsRestModel,
  MultilayerPerceptronClassificationModel => SparkModel
}
import org.apache.spark.ml.evaluation.MulticlassClassificationEvaluator
import org.apache.spark.ml.feature.StandardScaler
import org.apache.spark.ml.linalg.Vectors
import org.apache.spark.ml.param.{ParamMap, Params}
import org.apache.spark.ml.tuning.{CrossValidator, CrossValidatorModel, ParamGridBuilder}
import org.apache.spark.ml.{Pipeline, PipelineModel, Transformer}

import firesteel.SparkSuite
import firesteel.ml.{MultilayerPerceptronClassificationModel => Model}

/** The stages inside Spark's pipelines and tuners, and saved to disk. */
class PipelineSuite extends SparkSuite {
  private lazy val data = blobs(60, 45)
  private lazy val model = ours()
    .setThresholds(Array(0.2, 0.3, 0.5))
    .setInitialWeights(theirs().fit(data).weights)
    .fit(data)

  private def raw(stage: Transformer): Array[Double] =
    column(stage.transform(data), "rawPrediction")

  private def settings(stage: Params): Map[String, (Boolean, Option[String])] =
    stage.params
      .map { param =>
        val any = stage.getParam(param.name)
        val value = stage.get(any).orElse(stage.getDefault(any))
        (param.name, (stage.isSet(param), value.map(any.jsonEncode)))
      }
      .toMap

  test("a model and an estimator come back whole") {
    val loaded = Model.load(saved(model))
    assert(loaded.uid == model.uid)
    assert(loaded.weights == model.weights)
    assert(settings(loaded) == settings(model))
    assert(raw(loaded) === raw(model))
    val estimator = MultilayerPerceptronClassifier.load(saved(ours().setSeed(9)))
    assert(settings(estimator) == settings(ours().setSeed(9)))
  }

  test("saving overwrites only when asked, and leaves numThreads out") {
    val path = saved(model)
    assertRefused("already exists")(model.save(path))
    val changed = model.copy(ParamMap(model.numThreads -> 3, model.maxIter -> 77))
    assert(changed.getNumThreads == 3)
    changed.write.overwrite().save(s"file:$path")
    assert(Model.load(path).getMaxIter == 77)
    assert(Model.load(path).getNumThreads == 0)
  }

  test("what Spark's classes saved opens here, and toSpark's model opens there") {
    val reference = theirs().setPredictionCol("guess").fit(data)
    val loaded = Model.load(saved(reference)).setPrecision("double")
    val shared = settings(loaded).filter { case (name, _) => reference.hasParam(name) }
    assert(shared == settings(reference))
    assertClose(raw(loaded), raw(reference), 1e-12)
    assert(MultilayerPerceptronClassifier.load(saved(theirs())).getLayers === layers)

    val exported = SparkModel.load(saved(model.toSpark))
    val exportable = settings(model).filter { case (name, _) => exported.hasParam(name) }
    assert(settings(exported) == exportable)
    assert(
      column(exported.transform(data), "prediction") ===
        column(model.transform(data), "prediction"))
  }

  test("a wrong, damaged or newer directory is refused with the cause") {
    def edited(file: String)(edit: Array[Byte] => Array[Byte]): String = {
      val path = saved(model)
      val target = Paths.get(path, file)
      Files.write(target, edit(Files.readAllBytes(target)))
      path
    }
    def replaced(from: String, to: String) =
      edited("metadata/part-00000")(new String(_).replace(from, to).getBytes)
    assertRefused("no metadata folder")(Model.load(newPath()))
    assertRefused("holds a org.apache.spark.ml.feature.StandardScaler")(
      Model.load(saved(new StandardScaler)))
    assertRefused("format 4", "Upgrade")(
      Model.load(replaced("\"formatVersion\":3", "\"formatVersion\":4")))
    assertRefused("metadata is damaged, or was edited", "remove the field metadataCrc32c")(
      Model.load(replaced("\"sigmoid\"", "\"tanh\"")))
    val unchecked = edited("metadata/part-00000") { line =>
      new String(line).replace("[6,7,", "[6,8,").replaceAll(",\"metadataCrc32c\":\\d+", "").getBytes
    }
    assertRefused("'0.weight' has shape [7, 6]", "needs [8, 6]")(Model.load(unchecked))
    assertRefused("metadata is damaged")(Model.load(edited("metadata/part-00000")(_.take(50))))
    assertRefused("ends too soon")(Model.load(edited("weights.safetensors")(_.dropRight(1))))
    assertRefused("not a safetensors file")(Model.load(edited("weights.safetensors")(_.drop(8))))
  }

  test("a copy has its own params, and a serialised model still scores") {
    val copied = model.copy(ParamMap(model.predictionCol -> "other"))
    assert(copied.uid == model.uid)
    assert(copied.parent == model.parent)
    assert(copied.getPredictionCol == "other")
    assert(model.getPredictionCol == "prediction")
    assert(model.hasSummary && !copied.hasSummary)
    assertRefused("No training summary")(copied.summary)
    val serialised = SerializationUtils.clone(model)
    assert(serialised.predictRaw(Vectors.zeros(6)) == model.predictRaw(Vectors.zeros(6)))
    assertRefused("has 107 values")(
      model.copy(ParamMap(model.layers -> Array(6, 3))).transform(data))
    assert(model.toString == model.toSpark.toString)
  }

  test("a Pipeline with the classifier is saved, fitted and loaded, and matches Spark's") {
    val scaler = new StandardScaler().setInputCol("features").setOutputCol("scaled")
    val pipeline =
      Pipeline.load(saved(new Pipeline().setStages(Array(scaler, ours().setFeaturesCol("scaled")))))
    val expected = new Pipeline()
      .setStages(Array(scaler, theirs().setFeaturesCol("scaled")))
      .fit(data)
    assertClose(raw(PipelineModel.load(saved(pipeline.fit(data)))), raw(expected), 1e-9)
  }

  test("a parallel CrossValidator gives the same metrics as with Spark's classifier") {
    def validated(estimator: org.apache.spark.ml.Estimator[_]) =
      new CrossValidator()
        .setEstimator(estimator)
        .setEstimatorParamMaps(
          new ParamGridBuilder().addGrid(estimator.getParam("maxIter"), Seq(1, 6)).build())
        .setEvaluator(new MulticlassClassificationEvaluator)
        .setNumFolds(2)
        .setParallelism(2)
        .setSeed(1)
        .fit(data)
    val actual = CrossValidatorModel.load(saved(validated(ours())))
    val expected = validated(theirs())
    assertClose(actual.avgMetrics, expected.avgMetrics, 1e-9)
    assertClose(raw(actual), raw(expected), 1e-9)
  }

  test("OneVsRest gives the same scores as with Spark's classifier") {
    val actual = new OneVsRest().setClassifier(ours().setLayers(Array(6, 4, 2))).fit(data)
    val expected = new OneVsRest().setClassifier(theirs().setLayers(Array(6, 4, 2))).fit(data)
    assertClose(raw(OneVsRestModel.load(saved(actual))), raw(expected), 1e-9)
  }

  test("Java code can chain setters, fit, save and score") {
    assertClose(
      column(FromJava.fitSaveAndScore(data, newPath()), "rawPrediction"),
      raw(theirs().fit(data)),
      1e-9)
    assert(FromJava.trainNetwork(data, firesteel.nn.Linear(1)) == "epochs 1 2 of 2")
  }
}
