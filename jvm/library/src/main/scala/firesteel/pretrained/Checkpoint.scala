package firesteel.pretrained

import java.io.OutputStream

import firesteel.nn.Safetensors.Flat
import firesteel.nn._

/** Moves weights between a network and the publisher's files. */
private[firesteel] object Checkpoint {

  /** What old checkpoints call a layer norm's parameters. */
  private val OldNames: Seq[(String, String)] = Seq("weight" -> "gamma", "bias" -> "beta")

  /**
   * @param parts the network's containers to read: its backbone, and perhaps its head. Others are 0
   * @param extras the layers that have folders of their own, by their names
   */
  def read(
      folder: ModelFolder,
      family: Family,
      graph: FlatGraph,
      parts: Seq[String],
      extras: Map[String, String]): Learned = {
    val learned = Learned.drawn(graph, Precision.Float, seed = 0L, skipped = _ => true)
    def within(names: Seq[String])(stored: Slice => Seq[Slice]): Seq[Flat] =
      learned.vectors(graph).map { vector =>
        val own = vector.slices.filter(slice => names.exists(Names.within(slice.name, _)))
        vector.copy(slices = own.flatMap(stored))
      }
    StoredTensors.using(folder, "") { tensors =>
      val bare = new KeyMap(family, "")
      val hasPrefix = within(Seq(Family.Backbone))(bare.stored).flatMap(_.slices).exists { slice =>
        tensors.has(family.prefix + slice.name)
      }
      val keys = if (hasPrefix) new KeyMap(family, family.prefix) else bare
      val wanted =
        within(parts)(keys.stored(_).map(own => own.copy(name = asStored(own.name, tensors))))
      family match {
        case own: Dinov2 => PositionGrid.fill(tensors, wanted, own.storedGrid)
        case _ => tensors.fill(wanted)
      }
    }
    for ((name, path) <- extras) {
      val wanted =
        within(Seq(name))(slice => Seq(slice.copy(name = "linear" + slice.name.stripPrefix(name))))
      StoredTensors.using(folder, s"$path/")(_.fill(wanted))
    }
    ImpossibleValues.refuse(learned, graph, Precision.Float, s"'${folder.model}'")
  }

  /** Of a backbone with its head, in float. */
  def write(out: OutputStream, family: Family, graph: FlatGraph, learned: Learned): Unit = {
    val keys = new KeyMap(family, family.prefix)
    val vectors = learned.vectors(graph).map { vector =>
      Flat(vector.slices.flatMap(keys.stored), vector.values.in(Precision.Float))
    }
    Safetensors.write(out, vectors)
  }

  private def asStored(name: String, tensors: StoredTensors): String = {
    val old =
      OldNames.collect { case (now, once) if name.endsWith(now) => name.stripSuffix(now) + once }
    (name +: old).find(tensors.has).getOrElse(name)
  }
}
