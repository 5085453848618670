package firesteel.train.rounds

import firesteel.nn.Trainee
import firesteel.nn.tensors.Values
import firesteel.task.BroadcastRef
import firesteel.train.{Fit, OrderedMerge, ResultSizes, RoundSizes}
import firesteel.train.checkpoint.Snapshot

/** The trained dense weights, or their gradient, and the solver's memory of them. */
private final case class Replica(weights: Values, memory: Values)

/** Sends every value whole, in both directions. */
private[rounds] final class Replicas(
    solver: MiniBatch,
    fit: Fit,
    sizes: RoundSizes,
    stores: IndexedSeq[TableStore],
    resumed: Option[Snapshot])
    extends Exchange {
  private val spec = fit.problem.spec
  private val none = Values.zeros(0, spec.precision)

  override val pace: Pace = Pace.plain(solver.rule, sizes.workers)

  // An empty vector is not in a snapshot, and so has no precision.
  private var mean: Values = resumed.fold(fit.weights)(_.values("weights")).in(spec.precision)

  /** Where the next round starts. Outer momentum puts its weights beyond the mean. */
  private var next: Replica = resumed match {
    case Some(saved) =>
      Replica(saved.values("next").in(spec.precision), saved.values("memory").in(spec.precision))
    case None => Replica(
        mean,
        Values.zeros(Math.multiplyExact(solver.rule.slots, mean.length), spec.precision))
  }

  override def weights: Values = mean

  override def addedTo(snapshot: Snapshot): Snapshot =
    snapshot.add("weights", mean).add("next", next.weights).add("memory", next.memory)

  override def run(job: RoundJob): Merged = {
    val sent = if (sizes.synchronous) next.copy(memory = none) else next
    val start = BroadcastRef(fit.progress.context, sent)
    // Merging joins the workers' rows, so all of them reach the driver, in a tree or not.
    val bytes = ResultSizes(
      sizes.workers,
      sent.weights.bytes + sent.memory.bytes,
      job.rowBytes / sizes.workers,
      job.rowBytes)
    val states = job.states // The closure must not hold the job.
    val result =
      try OrderedMerge(job.tasks(new Replicas.Whole(start)), bytes)(_.merge(_, states))
      finally start.destroy()
    if (sizes.synchronous) stepped(job.round, result)
    else {
      val own = result.replica
      val momentum = pace.outerMomentum(job.round.steps)
      next = if (momentum == 0) own else own.copy(weights = own.weights.copy.blend(mean, -momentum))
      mean = own.weights
      Merged(result.outcome, result.outcome.tables.map(_.state), penalty = 0.0, mean.allFinite)
    }
  }

  /** One step along a merged gradient. */
  private def stepped(round: Round, gradients: Replicas.Result): Merged = {
    val outcome = gradients.outcome
    val rows = stores.zip(outcome.tables).map { case (store, own) =>
      store.take(own.state.ids, withMemory = true)
    }
    val network = spec.start()
    try {
      val trainee = fit.problem.load(new Trainee(network), next.weights, outcome.state)
      val local = new LocalCopy(trainee, rows, Some(pace.rule))
      val updater = local.updater.get
      updater.setMemory(next.memory)
      trainee.setGradient(gradients.replica.weights)
      for ((store, own) <- stores.zip(outcome.tables))
        trainee.setRowGradient(store.table, own.scaleToMeanGradient(outcome.rows))
      val penalty =
        updater.step(solver.rate(round.firstStep, round.assignment.steps), round.firstStep + 1)
      mean = trainee.weights
      next = Replica(mean, updater.memory)
      Merged(outcome, local.tables, penalty, mean.allFinite)
    } finally network.close()
  }
}

private object Replicas {
  private final case class Result(outcome: Outcome, replica: Replica) {

    /** It reuses this result's vectors. */
    def merge(later: Result, states: StateMerge): Result = {
      val share = outcome.shareOf(later.outcome)
      replica.weights.blend(later.replica.weights, share)
      replica.memory.blend(later.replica.memory, share)
      Result(outcome.merge(later.outcome, states), replica)
    }
  }

  private final class Whole(start: BroadcastRef[Replica]) extends Link[Result] {
    override def load(trainee: Trainee, solver: Option[Trainee#Updater]): Unit = {
      trainee.setWeights(start.value.weights)
      solver.foreach(_.setMemory(start.value.memory))
    }

    override def results(
        worker: Int,
        outcome: Outcome,
        trainee: Trainee,
        solver: Option[Trainee#Updater]): Iterator[Result] = {
      val replica = solver match {
        case Some(own) => Replica(trainee.weights, own.memory)
        case None => Replica(trainee.gradient, Values.zeros(0, trainee.network.precision))
      }
      Iterator(Result(outcome, replica))
    }
  }
}
