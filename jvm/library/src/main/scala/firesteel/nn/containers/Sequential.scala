package firesteel.nn

import firesteel.nn.plan.{Scope, Wire}

/** Feeds each module's output to the next. */
final case class Sequential(modules: Module*) extends Container {
  private[nn] override def addTo(scope: Scope, inputs: Seq[Wire]): Seq[Wire] =
    children(scope.path).foldLeft(inputs)((wires, child) => child.addTo(scope, wires))
}
