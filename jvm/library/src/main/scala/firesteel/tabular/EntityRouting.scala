package firesteel.tabular

import firesteel.nn.io.NetworkWeights
import firesteel.nn.plan.FlatGraph
import firesteel.nn.tensors.Values

/**
 * Joins two trained ensembles into one model. The ensemble that reads an entity's id scores the
 * entities that training saw, and the ensemble that was validated on new entities scores all
 * others.
 *
 * Each ensemble's output is multiplied by a gate, which is an embedding of the id that holds a 0 or
 * a 1. A linear layer of ones copies that value to every output. So the model is an ordinary
 * network, and needs no special case in scoring.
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
    val precision = ofKnown._2.weights.precision

    // Gives the ensemble that a parameter of the model belongs to, and its name in that ensemble.
    def origin(name: String): ((FlatGraph, NetworkWeights), String) =
      (if (isForNew(name)) ofNew else ofKnown, name.stripPrefix(TableLayout.OfNew))

    val weights = Values.zeros(model.weights.length, precision)
    for (slice <- model.weights.slices) {
      val ((graph, learned), name) = origin(slice.name)
      val size = slice.shape.size
      if (name.startsWith(TableLayout.GateCopies)) weights.put(slice.offset, Array.fill(size)(1.0))
      else {
        val source = graph.weights.slices.find(_.name == name).get
        learned.weights.copyTo(source.offset, weights, slice.offset, size)
      }
    }
    val tables = model.tables.map { table =>
      val ((graph, learned), name) = origin(table.slice.name)
      val values = Values.zeros(table.length, precision)
      if (name.startsWith(TableLayout.Gate)) {
        // Slot 0 is that of every id that training did not see.
        val open = if (isForNew(table.slice.name)) 0 until 1 else 1 until table.length
        for (slot <- open) values(slot) = 1
      } else {
        // An ensemble for new entities that reads the id has learned only that slot.
        val source = learned.tables(graph.tables.find(_.slice.name == name).get.index)
        source.copyTo(0, values, 0, source.length)
      }
      values
    }
    NetworkWeights(weights, ofKnown._2.state, tables.toVector)
  }

  private def isForNew(parameter: String): Boolean = parameter.startsWith(TableLayout.OfNew)
}
