package firesteel.nn

import firesteel.nn.plan.{Wire, Wiring}

/** Feeds each module's output to the next. */
final case class Sequential(modules: Module*) extends Container {
  private[nn] override def wire(
      wiring: Wiring,
      path: String,
      inputs: Seq[Wire]): Seq[Wire] =
    children(path).foldLeft(inputs) { (wires, child) =>
      Module.wireIn(wiring, child.path, child.module, wires)
    }
}
