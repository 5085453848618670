package firesteel.nn.plan

import scala.collection.mutable

import firesteel.nn.Engine

/** An operator under its dotted name, with what it reads and the engine that was chosen for it. */
private[firesteel] final case class Placement(
    name: String,
    operator: Operator,
    sources: Seq[Wire],
    engine: Engine)

/**
 * A module's position in a network while nested modules are flattened into one [[Topology]]. Each
 * module adds its operators through its own scope, and all scopes of a network share one list.
 *
 * @param path the module's dotted name, such as `layer1.0.conv1`
 * @param engine the engine that the enclosing modules chose
 */
private[firesteel] final class Scope private (
    val path: String,
    engine: Engine,
    placements: mutable.Buffer[Placement],
    moduleOutputs: mutable.Map[String, Seq[Wire]]) {

  /** Appends an operator under this scope's name, and returns its output. */
  def add(operator: Operator, inputs: Seq[Wire]): Wire = {
    placements += Placement(path, operator, inputs, engine)
    Wire.FromNode(placements.length - 1)
  }

  /** Builds a child module, and records its outputs so that `outputLayer` can name them. */
  def child(name: String)(build: Scope => Seq[Wire]): Seq[Wire] = {
    val childPath = Names.join(path, name)
    val outputs = build(new Scope(childPath, engine, placements, moduleOutputs))
    moduleOutputs(childPath) = outputs
    outputs
  }

  def withEngine(chosen: Engine): Scope = new Scope(path, chosen, placements, moduleOutputs)
}

private[firesteel] object Scope {

  /** Gives `build` the scope of the outermost module, and returns all that it added. */
  def flatten(engine: Engine)(build: Scope => Seq[Wire]): Topology = {
    val placements = mutable.ArrayBuffer.empty[Placement]
    val moduleOutputs = mutable.LinkedHashMap.empty[String, Seq[Wire]]
    val outputs = build(new Scope(Names.Whole, engine, placements, moduleOutputs))
    moduleOutputs(Names.Whole) = outputs
    new Topology(placements.toVector, moduleOutputs)
  }
}
