package firesteel.nn

import firesteel.nn.plan.{Names, Scope, Wire}

/** A module with the name that it has in its container. */
private[nn] final case class Child(name: String, module: Module) {

  /** `parent` is the scope of the container. */
  def addTo(parent: Scope, inputs: Seq[Wire]): Seq[Wire] =
    parent.child(name)(module.addTo(_, inputs))
}

/** A module that is made of other modules. */
abstract class Container private[nn] () extends Module {
  private[nn] def modules: Seq[Module]

  /** How deeply containers nest in this one. */
  private val depth: Int = 1 + modules.flatMap(Container.asContainer).foldLeft(0)(_ max _.depth)

  /** This container and all modules in it, where one that is used twice counts twice. */
  private val count: Long = 1 + modules.map(Container.asContainer(_).fold(1L)(_.count)).sum

  require(
    depth <= Container.MaxDepth,
    s"Containers may nest ${Container.MaxDepth} deep. Put consecutive layers in one Sequential.")
  require(
    count <= Container.MaxModules,
    s"The network would have $count modules, but the limit is ${Container.MaxModules}.")

  private[nn] final override def enginesUsed(inherited: Engine): Set[Engine] =
    modules.flatMap(_.enginesUsed(inherited)).toSet

  /**
   * Its modules with their names. An unnamed one is named by its position, as in PyTorch. `path` is
   * the container's own dotted name, for messages.
   */
  private[nn] final def children(path: String): Seq[Child] = {
    val names = modules.zipWithIndex.map {
      case (Named(name, _), _) => name
      case (_, position) => position.toString
    }
    for (repeated <- names.diff(names.distinct).headOption) {
      throw new IllegalArgumentException(
        s"Two modules are named '${Names.join(path, repeated)}'. Rename one.")
    }
    names.zip(modules).map { case (name, module) => Child(name, module) }
  }
}

private[nn] object Container {

  /**
   * Flattening, JSON and Java serialisation all recurse, so deeper nesting could overflow the
   * stack.
   */
  val MaxDepth: Int = 100

  /** Reusing a container at each level of nesting would otherwise grow a network exponentially. */
  val MaxModules: Int = 100000

  /** The module as a container, if it is one, looking through `named` and `on`. */
  private def asContainer(module: Module): Option[Container] = module match {
    case annotated: AnnotatedModule => asContainer(annotated.module)
    case container: Container => Some(container)
    case _ => None
  }
}
