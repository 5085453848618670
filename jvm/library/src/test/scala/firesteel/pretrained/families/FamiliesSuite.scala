package firesteel.pretrained.families

import org.apache.spark.ml.linalg.Vector

import firesteel.ml.{ImageClassificationModel, ImageEmbedder, TextClassificationModel, TextEmbedder}
import firesteel.nn._
import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.Plan
import firesteel.pretrained.{KeyMap, ModelSpec, PublishedSuite, TinyModels}

/**
 * Compares each family with `transformers`, `timm` or `sentence-transformers`, starting from raw
 * texts and image files.
 */
class FamiliesSuite extends PublishedSuite {
  import TinyModels.{numbers, texts, uniform}

  /**
   * Checks the gradients of the mean cross-entropy, with the network run as in fine-tuning but
   * without dropout.
   */
  private def assertGradients(
      kind: String,
      modelSpec: ModelSpec,
      learned: NetworkWeights,
      inputs: Map[String, Tensor]) = {
    val module = modelSpec.classifier(training = false)
    val norms = Module.graph(module, modelSpec.shapes).nodes.filter(_.runs("batchNorm")).map(_.name)
    val plan = new Plan(Module.graph(module, modelSpec.shapes, norms))
    using(new Network(module, plan, Precision.Double, 2, 0L)) { network =>
      network.loadValues(learned)
      val rows = network.forwardInputs(inputs, training = true).head.rows
      network.backward(
        Loss.CrossEntropy,
        DenseTensor(rows, Shape(1), Array.tabulate(rows)(_ % 3.0)))
      val gradient = network.gradient
      val keys = new KeyMap(modelSpec.family, modelSpec.family.prefix)
      // DINOv2's positions are trained at their new size.
      val compared =
        network.parameters.filterNot(slice => plan.graph.isFrozen(slice.name)).flatMap(keys.stored)
          .filterNot(_.name == "dinov2.embeddings.position_embeddings")
      val found = compared.map { slice =>
        uniform(slice.name, slice.shape.size).zipWithIndex.map { case (draw, at) =>
          (draw - 0.5) * gradient(slice.offset + at)
        }.sum
      }
      assertClose(
        found.toArray,
        compared.map(slice => TinyModels.gradients(kind)(slice.name)).toArray,
        1e-4)
    }
  }

  for (kind <- TinyModels.OfText) {
    test(s"$kind gives its library's ids, embeddings, logits and gradients") {
      val folder = tiny(kind)
      val model = TextClassificationModel.pretrained(folder).setPrecision("float")
      val ids = texts.map(model.modelSpec.tokens)
      assert(ids.map(_.toSeq) == TinyModels.ids(kind))
      val embedded =
        embeddings(TextEmbedder.pretrained(folder).setPrecision("float").transform(textRows()))
      assertClose(embedded.flatten.toArray, numbers(kind, "embeddings"), 1e-5)
      assertClose(
        column(model.transform(textRows()), "rawPrediction"),
        numbers(kind, "logits"),
        1e-5)
      val ofPairs = model.setPairCol("next").transform(textRows())
      assertClose(column(ofPairs, "rawPrediction"), numbers(kind, "pairLogits"), 1e-5)

      val both = Seq("input_ids" -> ids, "token_type_ids" -> ids.map(_.map(_ => 0)))
      val inputs = both.take(model.spec.plan.inputs.length).map { case (name, rows) =>
        name -> IdTensor.bags(rows: _*)
      }
      assertGradients(kind, model.modelSpec, model.learned, inputs.toMap)
    }
  }

  test("the modules of sentence-transformers pool, leave a prompt out, project and normalise") {
    val embedder = TextEmbedder.pretrained(tiny("sentences")).setPrecision("float")
    val expected = numbers("sentences", "embeddings")
    assert(embedder.numOutputs == 7)
    assertClose(embeddings(embedder.transform(textRows())).flatten.toArray, expected, 1e-5)
    assert(
      !embeddings(embedder.setPrompt("").transform(textRows())).head.sameElements(expected.take(7)))
    assertRefused(
      "no prompt 'passage'",
      "'query'")(embedder.clear(embedder.prompt).setPromptName("passage").transform(textRows()))
  }

  for (kind <- TinyModels.OfImages) {
    test(s"$kind gives its library's embeddings, logits and gradients") {
      val folder = tiny(kind)
      val embedded =
        embeddings(ImageEmbedder.pretrained(folder).setPrecision("float").transform(pictureRows()))
      assertClose(embedded.flatMap(_.take(32)).toArray, numbers(kind, "embeddings"), 5e-3)
      val model = ImageClassificationModel.pretrained(folder).setPrecision("float")
      val logits =
        model.transform(pictureRows()).collect().flatMap(_.getAs[Vector]("rawPrediction").toArray)
      assertClose(logits, numbers(kind, "logits"), 5e-3)
      val processor = model.modelSpec.processor
      val shape = processor.shape
      val sources = model.sourcesIn(pictureRows(), model.spec.plan)
      val rows =
        pictureRows().select(sources.columns: _*).queryExecution.toRdd.map(_.copy()).collect()
      val pixels = rows.flatMap(sources.reader(
        _,
        Array(0)).head.toArray).grouped(61).map(_.head)
      val levels = pixels.toSeq.zip(numbers(kind, "pixels")).map(pair =>
        (pair._1 - pair._2).abs * processor.deviations.min)
      assert(
        levels.length > 100 && levels.max < 1.01 && levels.count(_ > 0.01) < levels.length / 20)
      assertGradients(
        kind,
        model.modelSpec,
        model.learned,
        Map("" -> DenseTensor(3, shape, uniform("pixels", 3 * shape.size))))
    }
  }
}
