package firesteel.train.rounds

import firesteel.nn.TrainableNetwork
import firesteel.nn.plan.TableRows
import firesteel.nn.runtime.UpdateRule
import firesteel.nn.tensors.Values
import firesteel.task.{BroadcastRef, CoreGrant}

/**
 * One worker's task in a round of local SGD. It loads the broadcast weights, takes the round's
 * optimizer steps on its own batches, and returns the result. That depends only on its shards,
 * which hold its rows, and on what was broadcast, so Spark can safely retry the task.
 *
 * @param stepScaling `None` in a synchronous round, where the worker returns a gradient and takes
 *   no step
 * @param meanWeight the mean weight of a row in the loss, by which the rows' weights are divided
 * @param transport loads the weights outside embedding tables, and sends them back
 * @param state the layers' state, such as batch norm's running statistics
 * @param tableRows for each worker, the embedding rows that it will look up. It is empty if no
 *   table is trained
 * @param cores the cores that the task may compute on
 */
private[rounds] final class Worker[A](
    round: Round,
    solver: MiniBatchSolver,
    stepScaling: Option[StepScaling],
    meanWeight: Double,
    transport: WorkerTransport[A],
    state: Array[Double],
    tableRows: IndexedSeq[BroadcastRef[IndexedSeq[EmbeddingRows]]],
    cores: CoreGrant)
    extends ((Int, Iterator[Shard]) => Iterator[A])
    with Serializable {

  override def apply(worker: Int, shards: Iterator[Shard]): Iterator[A] = {
    val task = round.problem.start(cores)
    val trainable = round.problem.begin(task.trainable, state)
    val rowsAtStart = tableRows.lift(worker).fold(IndexedSeq.empty[EmbeddingRows])(_.value)
    val local = new LoadedEmbeddings(trainable, rowsAtStart, stepScaling.map(_.rule))
    transport.load(trainable, local.updater)
    if (round.startsEpoch) task.network.startEpoch()

    val batches = round.batches(worker, shards)
    var rows = 0L
    var losses = 0.0
    var firstLoss = 0.0
    // Once the loss is not finite the driver will end the fit, and more steps would only delay
    // that.
    while (java.lang.Double.isFinite(losses) && batches.hasNext) {
      val batch = batches.next()
      val block = batch.block
      task.beforeBlock()
      // Dropout then depends only on the seed, the step and the worker, so a retry repeats it.
      task.network.reseed(Permutation.seed(solver.seed, batch.step, worker.toLong))
      val weights = block.weightsTimes(1 / meanWeight / block.rows)
      var loss = round.problem.objective.learn(task.network, block, weights)
      for (scaling <- stepScaling; updater <- local.updater) {
        val learningRate =
          solver.learningRate(batch.step, round.assignment.steps) * scaling.gainAt(batch.step)
        // The optimizer returns the L2 penalty, which counts as part of the loss.
        loss += updater.step(learningRate, batch.step + 1)
      }
      if (rows == 0) firstLoss = loss
      losses += loss * block.rows
      rows += block.rows
    }

    if (rows == 0) Iterator.empty
    else {
      val tables = local.tables.map(AveragedEmbeddingRows.of(_, rows))
      val outcome =
        WorkerResult(rows, losses / rows.toDouble, firstLoss, task.network.state, tables)
      transport.results(worker, outcome, trainable, local.updater)
    }
  }
}

/**
 * Loads some rows of each trained embedding table into a network, and reads them back after
 * training. With an update rule it returns their weights and optimizer state, and without one their
 * gradients.
 */
private[rounds] final class LoadedEmbeddings(
    trainable: TrainableNetwork,
    rows: IndexedSeq[EmbeddingRows],
    rule: Option[UpdateRule]) {
  private val rowsByTable = trainable.network.plan.trainedTables.zip(rows)

  for ((table, embeddingRows) <- rowsByTable)
    trainable.holdRows(table, new TableRows(embeddingRows.ids, embeddingRows.weights))

  val updater: Option[TrainableNetwork#Updater] = rule.map(trainable.updater)
  for (solver <- updater; (table, embeddingRows) <- rowsByTable)
    solver.setRowMemory(table, embeddingRows.optimizerState)

  def tables: IndexedSeq[EmbeddingRows] = rowsByTable.map { case (table, embeddingRows) =>
    updater match {
      case Some(solver) =>
        EmbeddingRows(embeddingRows.ids, trainable.rowWeights(table), solver.rowMemory(table))
      case None =>
        EmbeddingRows(
          embeddingRows.ids,
          trainable.rowGradient(table),
          Values.zeros(0, embeddingRows.weights.precision))
    }
  }
}
