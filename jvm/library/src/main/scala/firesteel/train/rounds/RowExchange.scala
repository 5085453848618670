package firesteel.train.rounds

import java.util.Arrays

import firesteel.nn.{Tensor, TrainableNetwork}
import firesteel.nn.plan.Table
import firesteel.nn.runtime.UpdateRule
import firesteel.nn.tensors.{ValueStore, Values}
import firesteel.train.EmbeddingLookups
import firesteel.train.transfer.{Deferred, ReduceScatter, Scratch, Shipment}

/**
 * The driver's side of sending each worker of [[LocalSgd]] the embedding rows that it will look up,
 * and of getting their average back. The rows that arrive wait in scratch space until `commit`,
 * because Spark reads the tables again if it has to repeat a lost worker.
 *
 * @param ids for each worker, the ids that it looks up
 * @param synchronous whether the workers return gradients, and so have no optimizer state
 */
private[rounds] final class RowExchange(
    stores: IndexedSeq[EmbeddingStore],
    ids: IndexedSeq[EmbeddingLookups.Ids],
    synchronous: Boolean,
    scratch: Scratch) {

  /** The rows of one table that any worker looks up, with room for what comes back. */
  private final class Union(val store: EmbeddingStore, val ids: Array[Int]) {
    val stateWidth: Int = if (synchronous) 0 else store.statePerRow
    private val precision = store.weightsOf(ids).precision

    val rowBytes: Long = (store.table.width + stateWidth).toLong * precision.bytes +
      AveragedEmbeddingRows.OverheadBytesPerRow

    var allocated: Seq[ValueStore] = Nil
    lazy val weights: ValueStore = room(store.table.width)
    lazy val state: ValueStore = room(stateWidth)

    /** For each row, the rows of data of the workers that looked it up. */
    lazy val dataRows: Array[Long] = new Array(ids.length)

    private def room(width: Int): ValueStore = {
      allocated +:= scratch.zeros(Tensor.length(ids.length, width), precision)
      allocated.head
    }
  }

  private val unions: IndexedSeq[Union] =
    stores.zip(EmbeddingLookups.union(ids)).map { case (store, all) => new Union(store, all) }

  /** The most bytes of rows that one worker has, and the bytes of their union. */
  val bytesEach: Long =
    ids.map(_.zip(unions).map { case (own, union) => own.length * union.rowBytes }.sum).max
  val mergedBytes: Long = unions.map(union => union.ids.length * union.rowBytes).sum

  /** For each worker, three vectors for each table: the ids, their weights and their state. */
  def sent: IndexedSeq[IndexedSeq[ValueStore]] = ids.map(_.zip(stores).flatMap {
    case (own, store) =>
      val state = store.stateOf(if (synchronous) Array.emptyIntArray else own)
      Seq(Shipment.ofIds(own), store.weightsOf(own), state)
  })

  /** Each slice that comes back covers an equal share of the union. */
  val transport: RowTransport = new RowTransport(unions.map { union =>
    val length = ReduceScatter.sliceLength(union.ids.length, union.rowBytes, ids.length)
    Array.range(0, union.ids.length, length).map(union.ids(_))
  })

  /** Takes one averaged slice, and says whether it is finite. */
  def receive(rows: AveragedEmbeddingRows): Boolean = {
    val union = unions(rows.table)
    val first = Arrays.binarySearch(union.ids, rows.state.ids.head)
    union.weights.write(first * union.store.table.width, rows.state.weights)
    union.state.write(first * union.stateWidth, rows.state.optimizerState)
    if (synchronous) rows.dataRows.copyToArray(union.dataRows, first)
    rows.state.weights.allFinite
  }

  def commit(): Unit = for (union <- unions) union.store.put(union.ids, union.weights, union.state)

  /**
   * In synchronous training, loads the rows and their gradients into a network, lets `step` update
   * them, and puts them back. `rows` is the rows of data of all workers.
   */
  def stepOnDriver[A](trainable: TrainableNetwork, rule: UpdateRule, rows: Long)(
      step: TrainableNetwork#Updater => A): A = {
    for (union <- unions) {
      trainable.holdRows(union.store.table, union.ids, union.store.weightsOf(union.ids))
    }
    val updater = trainable.updater(rule)
    for (union <- unions; table = union.store.table) {
      updater.rowMemory(table).write(0, union.store.stateOf(union.ids))
      // A worker that did not look up an id has a gradient of zero for it.
      val zeros = Values.zeros(table.width, union.weights.precision)
      for (at <- union.ids.indices if union.dataRows(at) < rows) {
        val row = union.weights.read(at * table.width, table.width)
        val share = 1 - union.dataRows(at).toDouble / rows.toDouble
        union.weights.write(at * table.width, row.blend(zeros, share))
      }
      trainable.setRowGradient(table, union.weights)
    }
    val result = step(updater)
    for (union <- unions; table = union.store.table) {
      union.store.put(union.ids, trainable.rowWeights(table), updater.rowMemory(table))
    }
    result
  }

  def close(): Unit = unions.flatMap(_.allocated).foreach(scratch.free)
}

/**
 * The worker's side of a [[RowExchange]].
 *
 * @param sliceStarts for each trained table, the first id of each slice
 */
private[rounds] final class RowTransport(sliceStarts: IndexedSeq[Array[Int]]) extends Serializable {

  /** Loads the rows that were `sent`. It returns the optimizer, which can be made only after that. */
  def load(
      sent: IndexedSeq[ValueStore],
      trainable: TrainableNetwork,
      rule: Option[UpdateRule]): Option[TrainableNetwork#Updater] = {
    val byTable = tablesOf(trainable).zip(sent.grouped(3).toVector)
    for ((table, rows) <- byTable) trainable.holdRows(table, Shipment.idsIn(rows(0)), rows(1))
    val solver = rule.map[TrainableNetwork#Updater](trainable.updater(_))
    for (updater <- solver; (table, rows) <- byTable) updater.rowMemory(table).write(0, rows(2))
    solver
  }

  /** The rows' weights and optimizer state or, without an optimizer, their gradients. */
  def results(
      dataRows: Long,
      trainable: TrainableNetwork,
      solver: Option[TrainableNetwork#Updater]): Iterator[Deferred[WorkerUpdate]] =
    tablesOf(trainable).zipWithIndex.iterator.flatMap { case (table, position) =>
      val ids = trainable.rowIds(table)
      val weights =
        if (solver.isEmpty) trainable.rowGradient(table) else trainable.rowWeights(table)
      val state = solver.fold[ValueStore](Values.zeros(0, weights.precision))(_.rowMemory(table))
      val cuts = sliceStarts(position).map(Arrays.binarySearch(ids, _))
        .map(found => if (found < 0) -found - 1 else found) :+ ids.length
      cuts.zip(cuts.tail).iterator.map { case (from, until) =>
        def part(all: ValueStore): Values = {
          val width = all.length / ids.length.max(1)
          all.read(from * width, (until - from) * width)
        }
        def rows = EmbeddingRows(ids.slice(from, until), part(weights), part(state))
        Deferred[WorkerUpdate](AveragedEmbeddingRows.of(position, rows, dataRows))
      }
    }

  private def tablesOf(trainable: TrainableNetwork): IndexedSeq[Table] =
    trainable.network.plan.trainedTables
}
