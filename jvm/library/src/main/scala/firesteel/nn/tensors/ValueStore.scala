package firesteel.nn.tensors

import java.io.OutputStream

import firesteel.nn.Precision

/**
 * A vector of floats or doubles that is read and written a range at a time, so that it need not be
 * on the heap. It may be [[Values]], a file, native memory, or a view of other stores.
 */
private[firesteel] abstract class ValueStore {

  /** Either `Float` or `Double`. */
  def precision: Precision
  def length: Int

  /** Copies `count` values into `target`, which has this precision. */
  def readInto(from: Int, target: Values, at: Int, count: Int): Unit

  /** Overwrites `count` values with those of `source`, which has this precision. */
  def writeFrom(at: Int, source: Values, from: Int, count: Int): Unit

  final def bytes: Long = length.toLong * precision.bytes

  /** A copy of a range, on the heap. */
  final def read(from: Int, count: Int): Values = {
    val part = Values.zeros(count, precision)
    readInto(from, part, 0, count)
    part
  }

  final def write(at: Int, source: ValueStore): Unit = source.copyTo(0, this, at, source.length)

  /** Copies a range, and converts it if `target` has another precision. */
  final def copyTo(from: Int, target: ValueStore, at: Int, count: Int): Unit = target match {
    case heap: Values if heap.precision == precision => readInto(from, heap, at, count)
    case _ => this match {
        case heap: Values if target.precision == precision =>
          target.writeFrom(at, heap, from, count)
        case _ => ValueStore.inChunks(count) { (done, next) =>
            target.writeFrom(at + done, read(from + done, next).in(target.precision), 0, next)
          }
      }
  }

  /** All values on the heap: a copy, or this object itself if it is there already. */
  def onHeap: Values = read(0, length)

  def allFinite: Boolean = (0 until length by Values.Chunk).forall { from =>
    read(from, Values.Chunk.min(length - from)).allFinite
  }

  /** A view that converts to a precision as it is read. */
  final def as(wanted: Precision): ValueStore =
    if (wanted.stored == precision) this
    else ValueStore.computed(length, wanted)(read(_, _).in(wanted))

  /** Writes `count` values in little-endian order. */
  def writeTo(out: OutputStream, from: Int, count: Int): Unit =
    ValueStore.inChunks(count)((done, next) => read(from + done, next).writeTo(out, 0, next))
}

private[firesteel] object ValueStore {

  /** Some values of a view that lie side by side in `store`, from `at` on. */
  final case class Run(store: ValueStore, at: Int, count: Int)

  /** Calls `use` with the start and the length of each chunk of `count` values. */
  def inChunks(count: Int)(use: (Int, Int) => Unit): Unit =
    for (done <- 0 until count by Values.Chunk) use(done, Values.Chunk.min(count - done))

  /** A view of parts of other stores. `runAt` locates the value at an index. */
  def view(size: Int, stored: Precision)(runAt: Int => Run): ValueStore = new ValueStore {
    override val precision: Precision = stored.stored
    override def length: Int = size

    override def readInto(from: Int, target: Values, at: Int, count: Int): Unit =
      forRuns(from, count)((run, done) => run.store.readInto(run.at, target, at + done, run.count))

    override def writeFrom(at: Int, source: Values, from: Int, count: Int): Unit =
      forRuns(at, count)((run, done) => run.store.writeFrom(run.at, source, from + done, run.count))

    /** Joins runs that follow each other in one store, since each access to a file is a system call. */
    private def forRuns(first: Int, count: Int)(use: (Run, Int) => Unit): Unit =
      if (count > 0) {
        var (joined, start) = (runAt(first), 0)
        while (start + joined.count < count) {
          val next = runAt(first + start + joined.count)
          if ((next.store eq joined.store) && next.at == joined.at + joined.count) {
            joined = joined.copy(count = joined.count + next.count)
          } else {
            use(joined, start)
            start += joined.count
            joined = next
          }
        }
        use(joined.copy(count = count - start), start)
      }
  }

  /** A view of the rows `ids` of a table that has `width` values in each row. */
  def rows(table: ValueStore, width: Int, ids: Array[Int]): ValueStore =
    view(Math.multiplyExact(ids.length, width), table.precision) { index =>
      Run(table, ids(index / width) * width + index % width, width - index % width)
    }

  /** A store that can only be read. `values` makes a chunk from its start and its length. */
  def computed(size: Int, stored: Precision)(values: (Int, Int) => Values): ValueStore =
    new ValueStore {
      override val precision: Precision = stored.stored
      override def length: Int = size

      override def readInto(from: Int, target: Values, at: Int, count: Int): Unit =
        inChunks(count)((done, next) =>
          values(from + done, next).copyTo(0, target, at + done, next))

      override def writeFrom(at: Int, source: Values, from: Int, count: Int): Unit =
        throw new UnsupportedOperationException("Computed values cannot be overwritten.")
    }
}
