package firesteel.tabular

import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.FlatGraph
import firesteel.nn.tensors.Values

/**
 * Joins two trained ensembles into one model. The ensemble that reads an entity's id scores the
 * entities that training saw, and the ensemble that was validated on new entities scores all
 * others.
 *
 * Each ensemble's output is multiplied by a gate, which is an embedding of the id that holds only
 * zeros and ones. So the model is an ordinary network, and needs no special case in scoring.
 *
 * An entity is a thing that has several rows in the table, such as a customer. [[TableLayout]]
 * builds the joined network, and this object fills in its weights.
 */
private[firesteel] object EntityRouting {

  /** Copies the weights of both ensembles, each given with its own graph, into the `model`'s. */
  def joined(
      model: FlatGraph,
      ofKnown: (FlatGraph, NetworkWeights),
      ofNew: (FlatGraph, NetworkWeights)): NetworkWeights = {
    def partOf(name: String): (FlatGraph, NetworkWeights) =
      if (name.startsWith(TableLayout.OfNew)) ofNew else ofKnown
    val precision = ofKnown._2.weights.precision

    val weights = Values.zeros(model.weights.length, precision)
    for (slice <- model.weights.slices) {
      val (graph, learned) = partOf(slice.name)
      val source =
        graph.weights.slices.find(_.name == slice.name.stripPrefix(TableLayout.OfNew)).get
      learned.weights.copyTo(source.offset, weights, slice.offset, slice.shape.size)
    }
    val tables = model.tables.map { table =>
      val (graph, learned) = partOf(table.slice.name)
      val name = table.slice.name.stripPrefix(TableLayout.OfNew)
      graph.tables.find(_.slice.name == name).map(source =>
        learned.tables(source.index)).getOrElse {
        // This is a gate. Its row 0 is read by every id that training did not see.
        val isForNew = name != table.slice.name
        Values(
          Array.tabulate(table.length)(at => if ((at < table.width) == isForNew) 1.0 else 0.0),
          precision)
      }
    }
    NetworkWeights(weights, ofKnown._2.state, tables.toVector)
  }
}
