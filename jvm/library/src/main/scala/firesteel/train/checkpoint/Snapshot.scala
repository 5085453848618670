package firesteel.train.checkpoint

import firesteel.nn.io.Safetensors
import firesteel.nn.tensors.Values

/**
 * The contents of a checkpoint: vectors and numbers by name. Files never hold an empty vector, so a
 * missing name reads as an empty one. A solver adds what it needs to resume, and [[Checkpoints]]
 * writes the result to a file.
 */
private[firesteel] final case class Snapshot(vectors: Map[String, Values] = Map.empty) {
  def add(name: String, values: Values): Snapshot = Snapshot(vectors.updated(name, values))
  def add(name: String, values: Array[Double]): Snapshot = add(name, Values.of(values))
  def add(name: String, value: Double): Snapshot = add(name, Array(value))

  /** Adds a list of non-empty vectors under the names `name.0`, `name.1` and so on. */
  def addSeries(name: String, series: Seq[Values]): Snapshot =
    Snapshot(vectors ++ series.indices.map(index => s"$name.$index" -> series(index)))

  /** The vectors as tensors, sorted by name. */
  def tensors: Seq[Safetensors.Flat] =
    vectors.keys.toSeq.sorted.map(name => Safetensors.Flat.whole(name, vectors(name)))

  def values(name: String): Values = vectors.getOrElse(name, Values.of(Array.emptyDoubleArray))
  def doubles(name: String): Array[Double] = values(name).toDoubles
  def number(name: String): Double = vectors(name)(0)

  /** Reads the list that `addSeries` added. */
  def series(name: String): IndexedSeq[Values] =
    Iterator.from(0).map(index => s"$name.$index").takeWhile(vectors.contains).map(vectors).toVector
}
