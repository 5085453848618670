package firesteel.train.rounds

import firesteel.nn.TrainableNetwork
import firesteel.task.{CoreGrant, TaskNetwork}
import firesteel.train.transfer.{Deferred, Shipment}

/**
 * How the weights and the optimizer state of a round reach a worker, and how they leave it.
 *
 * @param sent has a part with the dense vectors, and then one with each worker's embedding rows. It
 *   is `None` if the previous round has left them on the executor
 * @param returnsWeights false if they are to stay on the executor for the next round
 */
private[rounds] final case class WeightRoute(
    sent: Option[Shipment],
    returnsWeights: Boolean,
    dense: WorkerTransport,
    rows: RowTransport)

/**
 * One worker's task in a round of local SGD. It takes the round's optimizer steps on its own
 * batches, and returns the result in slices. That depends only on its shards, which hold its rows,
 * and on the weights that the round starts from, so Spark can safely retry the task. It returns
 * nothing if it has no rows, or if the weights that it should find on its executor are not there.
 *
 * @param stepScaling `None` in a synchronous round, where the worker returns a gradient and takes
 *   no step
 * @param meanWeight the mean weight of a row in the loss, by which the rows' weights are divided
 * @param state the layers' state, such as batch norm's running statistics
 * @param cores the cores that the task may compute on
 */
private[rounds] final class Worker(
    round: Round,
    solver: MiniBatchSolver,
    stepScaling: Option[StepScaling],
    meanWeight: Double,
    route: WeightRoute,
    state: Array[Double],
    cores: CoreGrant)
    extends ((Int, Iterator[Shard]) => Iterator[Deferred[WorkerUpdate]])
    with Serializable {

  override def apply(worker: Int, shards: Iterator[Shard]): Iterator[Deferred[WorkerUpdate]] = {
    val task = round.problem.start(cores)
    val trainable = task.trainable
    if (route.sent.isEmpty && !trainable.unsavedStep.contains(round.firstStep)) Iterator.empty
    else {
      round.problem.begin(trainable, state)
      val rule = stepScaling.map(_.rule)
      val updater =
        route.sent.fold(rule.map[TrainableNetwork#Updater](trainable.updater(_))) { sent =>
          val loaded = route.rows.load(sent.part(1 + worker), trainable, rule)
          route.dense.load(sent.part(0), trainable, loaded)
          loaded
        }
      train(worker, shards, task, updater).iterator.flatMap { outcome =>
        val first = Iterator(Deferred[WorkerUpdate](outcome))
        if (route.returnsWeights) {
          first ++
            route.dense.results(worker, outcome.rows, route.sent.get.part(0), trainable, updater) ++
            route.rows.results(outcome.rows, trainable, updater)
        } else {
          trainable.unsavedStep = Some(round.firstStep + round.steps)
          first
        }
      }
    }
  }

  /** Takes the round's steps. It gives `None` if the worker has no row in any of them. */
  private def train(
      worker: Int,
      shards: Iterator[Shard],
      task: TaskNetwork,
      updater: Option[TrainableNetwork#Updater]): Option[WorkerResult] = {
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
      for (scaling <- stepScaling; optimizer <- updater) {
        val learningRate =
          solver.learningRate(batch.step, round.assignment.steps) * scaling.gainAt(batch.step)
        // The optimizer returns the L2 penalty, which counts as part of the loss.
        loss += optimizer.step(learningRate, batch.step + 1)
      }
      if (rows == 0) firstLoss = loss
      losses += loss * block.rows
      rows += block.rows
    }
    if (rows == 0) None
    else Some(WorkerResult(rows, losses / rows.toDouble, firstLoss, task.network.state))
  }
}
