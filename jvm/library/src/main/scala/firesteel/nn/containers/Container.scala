package firesteel.nn

import firesteel.nn.plan.{Names, Scope, Wire}

/** A module with the name that it has in its container. */
private[nn] final case class Child(name: String, module: Module) {

  /** `parent` is the scope of the container. */
  def addTo(parent: Scope, inputs: Seq[Wire]): Seq[Wire] =
    parent.child(name)(module.addTo(_, inputs))
}

/** A module made of others. */
abstract class Container private[nn] () extends Module {
  private[nn] def modules: Seq[Module]

  /** The levels of containers, and the modules, that it unfolds to. */
  private val depth: Int = 1 + modules.flatMap(Container.within).foldLeft(0)(_ max _.depth)
  private val count: Long = 1 + modules.map(Container.within(_).fold(1L)(_.count)).sum

  require(
    depth <= Container.MaxDepth,
    s"Containers may nest ${Container.MaxDepth} deep. Put consecutive layers in one Sequential.")
  require(
    count <= Container.MaxModules,
    s"The network would have $count modules, but the limit is ${Container.MaxModules}.")

  private[nn] final override def enginesUnder(inherited: Engine): Set[Engine] =
    modules.flatMap(_.enginesUnder(inherited)).toSet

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

  /** Flattening, JSON and Java serialisation all recurse. */
  val MaxDepth: Int = 100
  val MaxModules: Int = 100000

  private def within(module: Module): Option[Container] = module match {
    case marked: Marked => within(marked.module)
    case container: Container => Some(container)
    case _ => None
  }
}
