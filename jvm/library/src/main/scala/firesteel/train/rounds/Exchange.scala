package firesteel.train.rounds

import scala.reflect.ClassTag

import org.apache.spark.rdd.RDD

import firesteel.nn.Trainee
import firesteel.nn.tensors.Values
import firesteel.train.checkpoint.Snapshot

/** The driver's dense weights and solver memory, with their way to the workers and back. */
private[rounds] trait Exchange {
  def pace: Pace

  /** The workers' mean, which is the model so far. */
  def weights: Values

  /** Runs a round's job, and takes its dense part in. */
  def run(job: RoundJob): Merged

  def addedTo(snapshot: Snapshot): Snapshot
}

/** The end of an [[Exchange]] that travels with a worker's task. */
private[rounds] trait Link[A] extends Serializable {

  /** Sets the dense weights, and any memory of the solver. */
  def load(trainee: Trainee, solver: Option[Trainee#Updater]): Unit

  def results(
      worker: Int,
      outcome: Outcome,
      trainee: Trainee,
      solver: Option[Trainee#Updater]): Iterator[A]
}

private[rounds] abstract class RoundJob(val round: Round, val states: StateMerge) {

  /** Of the table rows that all workers get. */
  def rowBytes: Long

  /** A partition for each worker. */
  def tasks[A: ClassTag](link: Link[A]): RDD[A]
}

/** A round's result, once any step on the driver has been made. */
private[rounds] final case class Merged(
    outcome: Outcome,
    tables: IndexedSeq[RowState],
    penalty: Double,
    hasFiniteWeights: Boolean) {
  def allFinite: Boolean =
    hasFiniteWeights && Values.of(outcome.state).allFinite && tables.forall(_.allFinite)
}
