package firesteel.tabular

import firesteel.nn._
import firesteel.tabular.encoding.{CategoryEncoding, ColumnEncoding, TableEncoding, Target}
import firesteel.tabular.encoding.TableEncoding.{NumbersInput, TrendInput}

/**
 * The sizes of a table's network.
 *
 * @param members the networks in the ensemble
 * @param width the units in each hidden layer
 * @param depth the hidden layers
 * @param numberWidth the size of each number's embedding, in each member
 * @param categoryWidth the size of each category's embedding, in each member
 * @param levels the number of resolutions at which numbers are embedded
 */
private[firesteel] final case class Architecture(
    members: Int,
    width: Int,
    depth: Int,
    numberWidth: Int,
    categoryWidth: Int,
    levels: Int,
    dropout: Double)

/**
 * Everything that a table's model has learned apart from its weights: how it encodes columns, what
 * its label is, and the sizes of its network. It builds that network.
 *
 * In its methods, `averaged` chooses between the network that scores, which gives the members'
 * mean, and the one that trains, which gives each member's outputs.
 *
 * The network is an ensemble of small perceptrons, its members. An entity is a thing with several
 * rows, such as a customer. `TableEncoding` describes the inputs.
 */
private[firesteel] final case class TableLayout(
    encoding: TableEncoding,
    target: Target,
    architecture: Architecture,
    inputCols: IndexedSeq[String]) {

  /** The length of the network's input of numbers. */
  private val numbers: Int = encoding.places + encoding.plain

  /**
   * Whether an entity's id is the network's only input. An ensemble needs some input, so the one
   * for new entities then reads the id too, but knows none of its values, and learns a constant.
   */
  private val hasOnlyId: Boolean = numbers == 0 && encoding.tabled.length == 1

  /** If a column names entities, the layouts of the ensembles for known entities and for new ones. */
  def branches: Option[(TableLayout, TableLayout)] = encoding.entity.map { id =>
    def having(columns: IndexedSeq[ColumnEncoding]): TableLayout = copy(TableEncoding(columns))
    val withId =
      encoding.columns.map(column => if (column eq id) id.copy(isEntity = false) else column)
    // A new entity has no slope of its own either.
    val withoutId = encoding.columns.filter(column => (column ne id) || hasOnlyId).map {
      case column if column eq id => id.copy(categories = Vector.empty, isEntity = false)
      case slopes: CategoryEncoding
          if slopes.isTrendOnly && slopes.name == id.name && slopes.position == id.position =>
        slopes.copy(categories = Vector.empty)
      case other => other
    }
    (having(withId), having(withoutId))
  }

  /** The shapes of the network's inputs, apart from lists of categories, which have any length. */
  def shapes(averaged: Boolean): Map[String, Shape] = {
    val ofIds = encoding.tabled.indices.filterNot(encoding.tabled(_).kind.isList)
    val ofEnsemble = ofIds.map(TableEncoding.idsInput(_) -> 1) :+ (NumbersInput -> numbers)
    val sizes = if (averaged) ofEnsemble :+ (TrendInput -> encoding.trended) else ofEnsemble
    sizes.collect { case (name, size) if size > 0 => name -> Shape(size) }.toMap
  }

  /** The layer that holds the members. */
  def ensemble(outputs: Int, averaged: Boolean): Ensemble = Ensemble(
    members = architecture.members,
    places = encoding.places,
    plain = encoding.plain,
    tables = encoding.tabled.length,
    tableWidth = architecture.categoryWidth,
    levels = architecture.levels,
    placeWidth = architecture.numberWidth,
    width = architecture.width,
    depth = architecture.depth,
    outputs = outputs,
    dropout = architecture.dropout,
    averaged = averaged)

  /**
   * The whole network. If a column names entities, its value opens the gate of one of two
   * ensembles. The network that scores also passes its trend input on, after its outputs.
   */
  def module(outputs: Int, averaged: Boolean): Module = {
    val numbersInput = if (numbers > 0) Seq(Graph.inputNamed(NumbersInput)) else Nil
    val ids = encoding.tabled.zipWithIndex.map { case (column, at) =>
      column -> Graph.inputNamed(TableEncoding.idsInput(at))
    }
    // One ensemble, which reads the numbers and an embedding of each category that is in `read`.
    def branch(prefix: String, read: Seq[(CategoryEncoding, Graph.Node)]): Graph.Node = {
      // One table holds the embeddings of all members, side by side.
      val width = architecture.members * architecture.categoryWidth
      val all = numbersInput ++ read.zipWithIndex.map { case ((column, input), at) =>
        val table =
          if (column.kind.isList) EmbeddingBag(column.slotCount, width)
          else Embedding(column.slotCount, width)
        input.into(table.named(s"$prefix${TableLayout.Table}$at"))
      }
      val members = ensemble(outputs, averaged).copy(tables = read.length)
      Graph.concat(all.head, all.tail: _*).into(members.named(prefix + TableLayout.Ensemble))
    }
    val scores = ids.find(_._1.isEntity).fold(branch("", ids)) { case (id, input) =>
      // An ensemble whose outputs are 0 for the ids that the other one scores.
      def gated(prefix: String, read: Seq[(CategoryEncoding, Graph.Node)]): Graph.Node = {
        val gate = input
          .into(Embedding(id.slotCount, 1).named(prefix + TableLayout.Gate))
          .into(Linear(outputs, bias = false).named(prefix + TableLayout.GateCopies))
        Graph.product(branch(prefix, read), gate)
      }
      val readForNew = if (hasOnlyId) ids else ids.filterNot(_._1.isEntity)
      Graph.sum(gated("", ids), gated(TableLayout.OfNew, readForNew))
    }
    val hasTrend = averaged && encoding.trended > 0
    Graph(if (hasTrend) Graph.concat(scores, Graph.inputNamed(TrendInput)) else scores)
  }
}

private[firesteel] object TableLayout {

  // The names of the layers, and the prefix of those for new entities.
  val Ensemble: String = "ensemble"
  val Table: String = "table"
  val Gate: String = "gate"
  val GateCopies: String = "gateCopies"
  val OfNew: String = "new_"
}
