package firesteel.nn

import firesteel.nn.plan.{FlatGraph, Names, Plan, Report, Scope, Topology, Wire}

/**
 * An immutable description of part of a network: a [[Layer]], or a container of modules. Unlike
 * PyTorch's module, it holds no weights. Those belong to a `Network` or a fitted model.
 */
trait Module extends Serializable {

  /**
   * The engine that was chosen for this module's layers. Where that engine lacks a layer, the
   * `native` one runs it, as `describe` shows.
   */
  final def engine: Engine = enginesUsed(Engine.Native).toList match {
    case Nil => Engine.Native
    case List(shared) => shared
    case _ => Engine.Mixed
  }

  /**
   * Runs this module's built-in layers on `engine`, except those that were given another. A saved
   * model does not keep this choice, because it depends on the machine.
   */
  def on(engine: Engine): Module = OnEngine(Engine.named(engine.name), this)

  /** Gives this module a name in its container, where its position would otherwise name it. */
  def named(name: String): Module = Named(name, this)

  /**
   * Returns a table of the operations that run this module on rows of `inputShape`, and the native
   * memory that a batch needs. It checks every shape, but computes nothing.
   */
  def describe(
      inputShape: Shape,
      batchSize: Int = 128,
      precision: Precision = Precision.Float): String =
    describeInputs(Module.shapesFor(this, inputShape), batchSize, precision)

  /** The same as `describe`, with a shape for each input by name. The default shape is `[1]`. */
  final def describeInputs(
      shapes: Map[String, Shape],
      batchSize: Int = 128,
      precision: Precision = Precision.Float): String =
    Report.description(new Plan(Module.graph(this, shapes)), batchSize, precision)

  /** The engines of its layers, given the engine that its container passes down. */
  private[nn] def enginesUsed(inherited: Engine): Set[Engine] = Set(inherited)

  /**
   * Adds this module's operators to the flat graph of a network, and returns its outputs. `scope`
   * carries the module's dotted name, and a `Wire` refers to a value in that graph.
   */
  private[nn] def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire]
}

object Module {

  /**
   * Flattens nested modules into a list of operators, without shapes. `engine` applies to the
   * layers that were not given one.
   */
  private[firesteel] def topology(module: Module, engine: Engine = Engine.Native): Topology =
    Scope.flatten(engine)(module.addTo(_, Seq(Wire.FromInput(Names.Unnamed))))

  /** Flattens a module, and infers the shape of every value from those of the inputs. */
  private[firesteel] def graph(
      module: Module,
      shapes: Map[String, Shape],
      frozen: Seq[String] = Nil,
      engine: Engine = Engine.Native): FlatGraph =
    new FlatGraph(topology(module, engine), shapes, frozen)

  /** Assigns a single shape to the only input or, if there are several, to the unnamed one. */
  private[nn] def shapesFor(module: Module, shape: Shape): Map[String, Shape] =
    topology(module).inputs match {
      case Seq(only) => Map(only.name -> shape)
      case _ => Map(Names.Unnamed -> shape)
    }
}

/** A module that `named` or `on` has wrapped. */
private[nn] sealed abstract class AnnotatedModule extends Module {
  def module: Module
}

/** The result of `Module.named`. */
private[nn] final case class Named(name: String, module: Module) extends AnnotatedModule {
  require(name.nonEmpty && !name.contains('.'), s"The name '$name' is empty or holds a dot.")

  override def enginesUsed(inherited: Engine): Set[Engine] = module.enginesUsed(inherited)
  override def on(engine: Engine): Module = Named(name, module.on(engine))
  override def named(name: String): Module = Named(name, module)

  override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] =
    module.addTo(scope, inputs)
}

/** The result of `Module.on`. */
private[nn] final case class OnEngine(chosen: Engine, module: Module) extends AnnotatedModule {
  override def enginesUsed(inherited: Engine): Set[Engine] = module.enginesUsed(chosen)
  override def on(engine: Engine): Module = module.on(engine)

  override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] =
    module.addTo(scope.withEngine(chosen), inputs)
}
