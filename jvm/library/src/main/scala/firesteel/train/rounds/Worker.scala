package firesteel.train.rounds

import firesteel.nn.Trainee
import firesteel.nn.plan.TableRows
import firesteel.nn.runtime.UpdateRule
import firesteel.nn.tensors.Values
import firesteel.task.{BroadcastRef, CoreGrant}

/**
 * A worker's task: a pure function of its shards and of what is broadcast.
 *
 * @param pace none in a synchronous round, which gives gradients
 * @param tableRows for each worker, the rows that it will read; none without trained tables
 */
private[rounds] final class Worker[A](
    round: Round,
    solver: MiniBatch,
    pace: Option[Pace],
    meanWeight: Double,
    link: Link[A],
    state: Array[Double],
    tableRows: IndexedSeq[BroadcastRef[IndexedSeq[RowState]]],
    cores: CoreGrant)
    extends ((Int, Iterator[Shard]) => Iterator[A])
    with Serializable {

  override def apply(worker: Int, shards: Iterator[Shard]): Iterator[A] = {
    val task = round.problem.start(cores)
    val trainee = round.problem.begin(task.trainee, state)
    val rowsAtStart = tableRows.lift(worker).fold(IndexedSeq.empty[RowState])(_.value)
    val local = new LocalCopy(trainee, rowsAtStart, pace.map(_.rule))
    link.load(trainee, local.updater)
    if (round.startsEpoch) task.network.startEpoch()

    val batches = round.batches(worker, shards)
    var rows = 0L
    var losses = 0.0
    var firstLoss = 0.0
    // After a loss that is not finite, the driver ends the fit; more steps would only delay that.
    while (java.lang.Double.isFinite(losses) && batches.hasNext) {
      val batch = batches.next()
      val block = batch.block
      task.proceed()
      task.network.reseed(Permutation.seed(solver.seed, batch.step, worker.toLong))
      val weights = block.weightsTimes(1 / meanWeight / block.rows)
      var loss = round.problem.objective.learn(task.network, block, weights)
      for (own <- pace; updater <- local.updater) {
        val rate = solver.rate(batch.step, round.assignment.steps) * own.gainAt(batch.step)
        loss += updater.step(rate, batch.step + 1)
      }
      if (rows == 0) firstLoss = loss
      losses += loss * block.rows
      rows += block.rows
    }

    if (rows == 0) Iterator.empty
    else {
      val tables = local.tables.map(RowOutcome.of(_, rows))
      val outcome = Outcome(rows, losses / rows.toDouble, firstLoss, task.network.state, tables)
      link.results(worker, outcome, trainee, local.updater)
    }
  }
}

/**
 * A network with some rows of each trained table. With a solver it gives back their weights and the
 * solver's memory, and without one gradients.
 */
private[rounds] final class LocalCopy(
    trainee: Trainee,
    rows: IndexedSeq[RowState],
    rule: Option[UpdateRule]) {
  private val held = trainee.network.plan.trainedTables.zip(rows)

  for ((table, own) <- held) trainee.holdRows(table, new TableRows(own.ids, own.weights))

  val updater: Option[Trainee#Updater] = rule.map(trainee.updater)
  for (solver <- updater; (table, own) <- held) solver.setRowMemory(table, own.memory)

  def tables: IndexedSeq[RowState] = held.map { case (table, own) =>
    updater match {
      case Some(solver) => RowState(own.ids, trainee.rowWeights(table), solver.rowMemory(table))
      case None =>
        RowState(own.ids, trainee.rowGradient(table), Values.zeros(0, own.weights.precision))
    }
  }
}
