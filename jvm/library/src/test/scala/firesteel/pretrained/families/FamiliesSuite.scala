package firesteel.pretrained.families

import org.apache.spark.ml.linalg.Vector

import firesteel.ml.{ImageClassificationModel, ImageEmbedder, TextClassificationModel, TextEmbedder}
import firesteel.nn._
import firesteel.nn.io.Learned
import firesteel.nn.plan.Plan
import firesteel.pretrained.{KeyMap, ModelSpec, PublishedSuite, TinyModels}

/** Each family against `transformers`, `timm` and `sentence-transformers`, from raw input. */
class FamiliesSuite extends PublishedSuite {
  import TinyModels.{numbers, texts, uniform}

  /** Of the mean cross-entropy, as fine-tuning runs the network, but without dropout. */
  private def assertGradients(
      kind: String,
      blueprint: ModelSpec,
      learned: Learned,
      inputs: Map[String, Tensor]) = {
    val module = blueprint.classifier(training = false)
    val norms = Module.graph(module, blueprint.shapes).nodes.filter(_.runs("batchNorm")).map(_.name)
    val plan = new Plan(Module.graph(module, blueprint.shapes, norms))
    using(new Network(module, plan, Precision.Double, 2, 0L)) { network =>
      network.setLearned(learned)
      val rows = network.forwardInputs(inputs, training = true).head.rows
      network.backward(
        Loss.CrossEntropy,
        DenseTensor(rows, Shape(1), Array.tabulate(rows)(_ % 3.0)))
      val gradient = network.gradient
      val keys = new KeyMap(blueprint.family, blueprint.family.prefix)
      // DINOv2's positions are trained at their new size.
      val compared =
        network.parameters.filterNot(own => plan.graph.isFrozen(own.name)).flatMap(keys.stored)
          .filterNot(_.name == "dinov2.embeddings.position_embeddings")
      val found = compared.map { own =>
        uniform(own.name, own.shape.size).zipWithIndex.map { case (draw, at) =>
          (draw - 0.5) * gradient(own.offset + at)
        }.sum
      }
      assertClose(
        found.toArray,
        compared.map(own => TinyModels.gradients(kind)(own.name)).toArray,
        1e-4)
    }
  }

  for (kind <- TinyModels.OfText) {
    test(s"$kind gives its library's ids, embeddings, logits and gradients") {
      val folder = tiny(kind)
      val model = TextClassificationModel.pretrained(folder)
      val ids = texts.map(model.blueprint.tokens)
      assert(ids.map(_.toSeq) == TinyModels.ids(kind))
      val embedded = embeddings(TextEmbedder.pretrained(folder).transform(textRows()))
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
      assertGradients(kind, model.blueprint, model.learned, inputs.toMap)
    }
  }

  test("the modules of sentence-transformers pool, leave a prompt out, project and normalise") {
    val embedder = TextEmbedder.pretrained(tiny("sentences"))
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
      val embedded = embeddings(ImageEmbedder.pretrained(folder).transform(pictureRows()))
      assertClose(embedded.flatMap(_.take(32)).toArray, numbers(kind, "embeddings"), 5e-3)
      val model = ImageClassificationModel.pretrained(folder)
      val logits =
        model.transform(pictureRows()).collect().flatMap(_.getAs[Vector]("rawPrediction").toArray)
      assertClose(logits, numbers(kind, "logits"), 5e-3)
      val framing = model.blueprint.framing
      val shape = framing.shape
      val sources = model.sourcesIn(pictureRows(), model.spec.plan)
      val rows =
        pictureRows().select(sources.columns: _*).queryExecution.toRdd.map(_.copy()).collect()
      val pixels = rows.flatMap(sources.reader(
        _,
        Array(0)).head.toArray).grouped(61).map(_.head)
      val levels = pixels.toSeq.zip(numbers(kind, "pixels")).map(pair =>
        (pair._1 - pair._2).abs * framing.deviations.min)
      assert(
        levels.length > 100 && levels.max < 1.01 && levels.count(_ > 0.01) < levels.length / 20)
      assertGradients(
        kind,
        model.blueprint,
        model.learned,
        Map("" -> DenseTensor(3, shape, uniform("pixels", 3 * shape.size))))
    }
  }
}
