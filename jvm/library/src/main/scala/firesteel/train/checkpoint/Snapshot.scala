package firesteel.train.checkpoint

import firesteel.nn.io.Safetensors
import firesteel.nn.tensors.{ValueStore, Values}

/**
 * The contents of a checkpoint: vectors and numbers by name. Files never hold an empty vector, so a
 * missing name reads as an empty one. A solver adds what it needs to resume, and [[Checkpoints]]
 * writes the result to a file.
 */
private[firesteel] final case class Snapshot(vectors: Map[String, ValueStore] = Map.empty) {
  def add(name: String, values: ValueStore): Snapshot = Snapshot(vectors.updated(name, values))
  def add(name: String, values: Array[Double]): Snapshot = add(name, Values.of(values))
  def add(name: String, value: Double): Snapshot = add(name, Array(value))

  /** Adds a list of non-empty vectors under the names `name.0`, `name.1` and so on. */
  def addSeries(name: String, series: Seq[ValueStore]): Snapshot =
    Snapshot(vectors ++ series.indices.map(index => s"$name.$index" -> series(index)))

  /** The vectors as tensors, sorted by name. */
  def tensors: Seq[Safetensors.Tensors] =
    vectors.keys.toSeq.sorted.map(name => Safetensors.whole(name, vectors(name)))

  def values(name: String): ValueStore = vectors.getOrElse(name, Values.of(Array.emptyDoubleArray))
  def doubles(name: String): Array[Double] = values(name).onHeap.toDoubles
  def number(name: String): Double = vectors(name).onHeap(0)

  /** Reads the list that `addSeries` added. */
  def series(name: String): IndexedSeq[ValueStore] =
    Iterator.from(0).map(index => s"$name.$index").takeWhile(vectors.contains).map(vectors).toVector
}
