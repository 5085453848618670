package firesteel.nn.io

import java.io.OutputStream
import java.nio.channels.{Channels, FileChannel}
import java.nio.file.StandardOpenOption.{CREATE_NEW, WRITE}
import java.nio.file.{Files, Path, StandardCopyOption}
import java.util.{SplittableRandom, UUID}

import firesteel.Messages
import firesteel.nn.{Precision, Slice}
import firesteel.nn.plan.{FlatGraph, Node}
import firesteel.nn.tensors.{Heap, Values}
import firesteel.nn.io.Safetensors.Flat

/**
 * All the values of a network, on the heap, like PyTorch's state dict. Those of a fitted model are
 * never changed.
 *
 * @param weights every parameter but the embedding tables, as one flat vector
 * @param state what layers update by themselves, such as batch norm's running moments
 * @param tables one for each embedding layer
 */
private[firesteel] final case class NetworkWeights(
    weights: Values,
    state: Array[Double],
    tables: IndexedSeq[Values] = Vector.empty) {

  /** Converts to a precision. Arrays that have it already are shared, not copied. */
  def in(precision: Precision): NetworkWeights =
    NetworkWeights(weights.in(precision), state, tables.map(_.in(precision)))

  /** Whether these values have the sizes that the network needs. */
  def fits(graph: FlatGraph): Boolean =
    weights.length == graph.weights.length && state.length == graph.state.length &&
      tables.map(_.length) == graph.tables.map(_.length)

  /** Writes a safetensors file with PyTorch's names. */
  def write(out: OutputStream, graph: FlatGraph): Unit = Safetensors.write(out, vectors(graph))

  /** Writes beside `file` and then renames, so a failure leaves an earlier file intact. */
  def save(file: Path, graph: FlatGraph): Unit = {
    val partial = file.resolveSibling(s"${file.getFileName}.${UUID.randomUUID}.part")
    try {
      val channel = FileChannel.open(partial, CREATE_NEW, WRITE)
      try {
        write(Channels.newOutputStream(channel), graph)
        channel.force(true)
      } finally channel.close()
      Files.move(partial, file, StandardCopyOption.ATOMIC_MOVE)
    } finally Files.deleteIfExists(partial)
  }

  /**
   * The weights, each embedding table and the state, as flat vectors. Each comes with the names,
   * shapes and offsets of those of its tensors that are saved in a file.
   */
  def vectors(graph: FlatGraph): Seq[Flat] = {
    val dense = Flat(graph.weights.savedSlices, weights)
    val ofTables = graph.tables.map(table => Flat(Seq(table.slice), tables(table.index)))
    dense +: ofTables :+ Flat(graph.state.savedSlices, Values.of(state))
  }
}

private[firesteel] object NetworkWeights {

  /**
   * The random initial values that a `Network` has for this seed. Tensors that `skipped` selects
   * stay zero, for the caller to fill.
   */
  def initialised(
      graph: FlatGraph,
      precision: Precision,
      seed: Long,
      skipped: Slice => Boolean = _ => false): NetworkWeights = {
    val count = graph.parameters.map(_.shape.size.toLong).sum
    Heap.require(count * precision.bytes, s"A network of $count weights")
    val learned = NetworkWeights(
      Values.zeros(graph.weights.length, precision),
      Values.zeros(graph.state.length, Precision.Double).toDoubles,
      graph.tables.map(table => Values.zeros(table.length, precision)))
    val random = new SplittableRandom(seed)
    graph.weights.initialise(random, skipped)(learned.weights.put)
    graph.state.initialise(random, skipped)(Values.of(learned.state).put)
    for (table <- graph.tables if !skipped(table.slice)) {
      table.initialise(random)(learned.tables(table.index).put)
    }
    learned
  }

  /**
   * Reads a file that holds exactly this network's tensors, and keeps the file's precision.
   *
   * @param runsIn the precision that the network will run in, which must be able to hold the values
   */
  def read(
      file: SafetensorsReader,
      graph: FlatGraph,
      runsIn: Precision = Precision.Double): NetworkWeights = {
    val slices = savedWeights(graph) ++ graph.state.savedSlices
    file.unwrap(slices.map(_.name))
    file.expectExactly(slices)
    val precision = file.precisionOf(savedWeights(graph).map(_.name))
    val learned = initialised(graph, precision, 0L, slices.toSet)
    file.fill(learned.vectors(graph))
    WeightCheck.checked(learned, graph, runsIn, s"'${file.source}'")
  }

  /**
   * Reads a file for fine-tuning. It must match the network up to some layer. The layers after that
   * are a new head, and get random initial values.
   *
   * @param warn is told about the new head, and about tensors in the file that go unused
   */
  def pretrained(
      file: SafetensorsReader,
      graph: FlatGraph,
      precision: Precision,
      seed: Long,
      warn: String => Unit): NetworkWeights = {
    val saved = savedTensors(graph)
    def tensors(node: Node): Seq[Slice] = tensorsOf(node, saved)
    def mismatch(node: Node): Option[String] = tensors(node).flatMap(file.mismatch).headOption

    // The body is the first layers, which match the file. The head is all later ones with tensors.
    val body = layersIn(file, graph)
    val head = graph.nodes.filter(tensors(_).nonEmpty).drop(body.length)
    val isNewHead = body.nonEmpty && head.forall(node => !node.frozen && mismatch(node).nonEmpty)
    if (head.nonEmpty && !isNewHead) {
      val prefix = TensorNames.otherPrefix(file.names, tensors(head.head).map(_.name))
      file.fail(
        s"${mismatch(head.head).get}. Only a network's last layers may differ from the file, " +
          s"and those must not be frozen. ${prefix.getOrElse("")}".trim)
    }

    val loaded = body.flatMap(tensors).toSet
    val learned = initialised(graph, precision, seed, loaded)
    file.fill(learned.vectors(graph).map(flat => flat.copy(slices = flat.slices.filter(loaded))))
    if (head.nonEmpty) {
      warn(s"does not fit ${Messages.listed(head.map(_.name))}, which starts afresh")
    }
    val unused = file.names.diff(saved.toSeq.map(_.name)).sorted
    if (unused.nonEmpty) warn(s"has ${Messages.listed(unused)}, for which the network has no place")
    WeightCheck.checked(learned, graph, precision, s"'${file.source}'")
  }

  /**
   * The layers that `pretrained` takes from this file: all that have tensors, up to the first one
   * that does not match it.
   */
  def layersIn(file: SafetensorsReader, graph: FlatGraph): Seq[Node] = {
    val saved = savedTensors(graph)
    file.unwrap(saved.toSeq.map(_.name))
    val holders = graph.nodes.filter(tensorsOf(_, saved).nonEmpty)
    holders.takeWhile(tensorsOf(_, saved).forall(file.mismatch(_).isEmpty))
  }

  private def tensorsOf(node: Node, saved: Set[Slice]): Seq[Slice] =
    (node.parameters ++ node.state).filter(saved)

  /** The tensors that a file of this network holds: its parameters and its saved state. */
  private def savedTensors(graph: FlatGraph): Set[Slice] =
    (savedWeights(graph) ++ graph.state.savedSlices).toSet

  private def savedWeights(graph: FlatGraph): Seq[Slice] =
    graph.weights.savedSlices ++ graph.tables.map(_.slice)
}
