package firesteel.nn

import firesteel.nn.plan.{FlatGraph, Names, Plan, Report, Scope, Topology, Wire}

/** An immutable description of part of a network: a [[Layer]], or a container of modules. */
trait Module extends Serializable {

  /** The engine chosen for its layers. `describe` shows where `native` stands in for that. */
  final def engine: Engine = enginesUnder(Engine.Native).toList match {
    case Nil => Engine.Native
    case List(shared) => shared
    case _ => Engine.Mixed
  }

  /**
   * Runs this module's built-in layers on `engine`, apart from those that have been given another.
   * It describes a run, so a saved model does not keep it.
   */
  def on(engine: Engine): Module = Placed(Engine.named(engine.name), this)

  /** Gives this module a name in its container, where its position would otherwise name it. */
  def named(name: String): Module = Named(name, this)

  /**
   * A table of the steps that run this module on rows of `inputShape`, with the native memory that
   * a batch needs. It checks every shape, and starts no work.
   */
  def describe(
      inputShape: Shape,
      batchSize: Int = 128,
      precision: Precision = Precision.Float): String =
    describeInputs(Module.shapesFor(this, inputShape), batchSize, precision)

  /** As `describe`, with shapes by the inputs' names. One that is left out has the shape `[1]`. */
  final def describeInputs(
      shapes: Map[String, Shape],
      batchSize: Int = 128,
      precision: Precision = Precision.Float): String =
    Report.description(new Plan(Module.graph(this, shapes)), batchSize, precision)

  /** Its layers' engines, if those without one of their own take `inherited`. */
  private[nn] def enginesUnder(inherited: Engine): Set[Engine] = Set(inherited)

  /** Adds this module's layers to a graph, and returns its outputs. */
  private[nn] def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire]
}

object Module {

  /** `engine` is for the layers that have not been given one. */
  private[firesteel] def topology(module: Module, engine: Engine = Engine.Native): Topology =
    Scope.flatten(engine)(module.addTo(_, Seq(Wire.FromInput(Names.Unnamed))))

  private[firesteel] def graph(
      module: Module,
      shapes: Map[String, Shape],
      frozen: Seq[String] = Nil,
      engine: Engine = Engine.Native): FlatGraph =
    new FlatGraph(topology(module, engine), shapes, frozen)

  /** Gives a lone shape to the only input, or else to the unnamed one. */
  private[nn] def shapesFor(module: Module, shape: Shape): Map[String, Shape] =
    topology(module).inputs match {
      case Seq(only) => Map(only.name -> shape)
      case _ => Map(Names.Unnamed -> shape)
    }
}

/** A module with a note on it. */
private[nn] sealed abstract class Marked extends Module {
  def module: Module
}

private[nn] final case class Named(name: String, module: Module) extends Marked {
  require(name.nonEmpty && !name.contains('.'), s"The name '$name' is empty or holds a dot.")

  override def enginesUnder(inherited: Engine): Set[Engine] = module.enginesUnder(inherited)
  override def on(engine: Engine): Module = Named(name, module.on(engine))
  override def named(name: String): Module = Named(name, module)

  override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] =
    module.addTo(scope, inputs)
}

private[nn] final case class Placed(chosen: Engine, module: Module) extends Marked {
  override def enginesUnder(inherited: Engine): Set[Engine] = module.enginesUnder(chosen)
  override def on(engine: Engine): Module = module.on(engine)

  override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] =
    module.addTo(scope.withEngine(chosen), inputs)
}
