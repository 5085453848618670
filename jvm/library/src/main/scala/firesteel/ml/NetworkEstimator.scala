package firesteel.ml

import org.apache.spark.ml.param.ParamMap
import org.apache.spark.sql.{Dataset, SparkSession}

import firesteel.data.InputColumn
import firesteel.ml.params.NetworkSetters
import firesteel.ml.persistence.WeightFiles
import firesteel.nn._
import firesteel.nn.io.{WeightCheck, NetworkWeights}
import firesteel.nn.plan.{InputUse, Names, Node}
import firesteel.nn.tensors.Steps
import firesteel.task.NetworkSpec
import firesteel.train.ProgressReporter

/**
 * What `NetworkClassifier` and `NetworkRegressor` share: inferring the inputs' shapes, creating the
 * initial weights, and building a model without a fit.
 */
private[firesteel] trait NetworkEstimator[E] extends NeuralEstimator[E] with NetworkSetters[E] {

  /**
   * Infers the missing input shapes from the data. It refuses a network whose output is a sequence,
   * with a vector for each step such as a token, because a row has only one label.
   */
  private[firesteel] final override def inferred(dataset: Dataset[_]): ParamMap = {
    require(
      !givesSteps(Names.Whole),
      "fit needs one output for each row, but the network gives one for each step. End it with " +
        "MeanOverSteps or LastStep, and set outputLayer to get the steps. For weights that are " +
        "trained already, use toModel.")
    paramsWith { use =>
      Shape(new InputColumn(dataset.schema, use, $(featuresCol)).flatSize(dataset))
    }
  }

  /**
   * Random weights, or those of `initialWeightsPath`, with random ones for the last layers if the
   * file lacks them.
   */
  private[firesteel] final override def initial(
      layers: NetworkSpec,
      dataset: Dataset[_],
      progress: ProgressReporter): NetworkWeights =
    nonEmptyValue(initialWeightsPath) match {
      case None =>
        withSmallTables(
          NetworkWeights.initialised(layers.graph, layers.precision, $(seed)),
          layers.graph.nodes)
      case Some(path) =>
        def warn(fact: String): Unit = progress.warn(s"'$path' $fact")
        WeightFiles.read(dataset.sparkSession, path) { file =>
          val learned =
            NetworkWeights.pretrained(file, layers.graph, layers.precision, $(seed), warn)
          withSmallTables(
            learned,
            layers.graph.nodes.diff(NetworkWeights.layersIn(file, layers.graph)))
        }
    }

  private[firesteel] final override def givenLayers(
      layers: NetworkSpec,
      dataset: Dataset[_]): Option[() => Seq[Node]] =
    nonEmptyValue(initialWeightsPath).map { path => () =>
      WeightFiles.read(dataset.sparkSession, path)(NetworkWeights.layersIn(_, layers.graph))
    }

  /**
   * Implements `toModel`. It calls `make` with a copy of this estimator in which every input has a
   * shape, and with the weights of a file or a saved model.
   */
  private[firesteel] final def withWeights[M](path: String)(make: (E, NetworkWeights) => M): M = {
    val complete = copied(paramsWith { use =>
      // There is no data to infer from. Ids and named inputs default to one value in each row.
      require(use.isNamed || use.isIds, "Set inputShape: with no data, it cannot be inferred.")
      Shape(1)
    })
    val learned = WeightFiles.read(SparkSession.active, path) { file =>
      NetworkWeights.read(file, complete.spec.graph, complete.spec.precision)
    }
    make(complete.asStage, learned)
  }

  /** Calls `make` with the module, the shapes and the current weights of a running network. */
  private[firesteel] final def withWeights[M](running: Network)(make: (
      E,
      NetworkWeights) => M): M = {
    val shapes = running.inputShapes
    require(
      get(network).forall(_ == running.module) &&
        rowShapes.forall { case (name, shape) => shapes.get(name).contains(shape) },
      "The running network has another module or other shapes than this estimator. Leave network, " +
        "inputShape and inputShapes unset.")
    val described = copied(ParamMap(network -> running.module)).asInstanceOf[NetworkEstimator[E]]
    if (!isSet(precision)) described.setPrecision(running.precision.name)
    val complete = described.copied(described.paramsWith(use => shapes(use.name)))
    val layers = complete.spec
    make(
      complete.asStage,
      WeightCheck.checked(running.learned, layers.graph, layers.precision, "the network"))
  }

  /**
   * Scales the embedding tables of the `drawn` layers, whose weights are random, to a standard
   * deviation of 1/32. Each table row is trained in only a few optimizer steps, too few to get rid
   * of standard normal noise. A table that embeds a sequence keeps its scale, to match the position
   * embeddings that are added to it.
   */
  private def withSmallTables(learned: NetworkWeights, drawn: Seq[Node]): NetworkWeights = {
    for (node <- drawn if node.stepMapping.output == Steps.One; table <- node.table) {
      val values = learned.tables(table.index)
      for (at <- 0 until values.length) values(at) /= 32
    }
    learned
  }

  /**
   * The params that describe the network's inputs. `shapeOf` supplies each shape that the user left
   * out.
   */
  private def paramsWith(shapeOf: InputUse => Shape): ParamMap = {
    val outputs = Module.topology(module).outputsOf(Names.Whole).length
    require(
      outputs == 1,
      s"The network has $outputs outputs, but an estimator trains one. Join them with Graph.concat.")
    val shapes = rowShapes ++ unshapedInputs.map(use => use.name -> shapeOf(use))
    val sizes = shapes.map { case (name, shape) => name -> shape.sizes.toArray }
    val named = inputUses.filter(_.isNamed).map(_.name)
    val found = ParamMap.empty
    for (unnamed <- sizes.get(Names.Unnamed)) found.put(inputShape, unnamed)
    if (named.nonEmpty) {
      found.put(inputShapes, sizes - Names.Unnamed)
      found.put(inputCols, get(inputCols).getOrElse(named.toArray))
    }
    found
  }
}
