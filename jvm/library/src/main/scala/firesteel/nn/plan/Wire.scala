package firesteel.nn.plan

/** An edge of a [[FlatGraph]]. It says where a value comes from: an input, or an earlier node. */
private[firesteel] sealed trait Wire

private[firesteel] object Wire {
  final case class FromInput(name: String) extends Wire
  final case class FromNode(index: Int) extends Wire
}
