package firesteel.pretrained

import java.io.{IOException, OutputStream}

import firesteel.nn.io.Safetensors.Flat
import firesteel.nn._
import firesteel.nn.io.{ImpossibleValues, Learned, Safetensors}
import firesteel.nn.plan.{FlatGraph, Names}
import firesteel.pretrained.families.{Dinov2, Family}
import firesteel.pretrained.files.{ModelFiles, ModelFolder, StoredTensors}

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
    val adapter = Adapter.in(folder, family)
    StoredTensors.using(folder, "") { tensors =>
      val bare = new KeyMap(family, "")
      val hasPrefix = within(Seq(Family.Backbone))(bare.stored).flatMap(_.slices).exists { slice =>
        tensors.has(family.prefix + slice.name)
      }
      val keys = if (hasPrefix) new KeyMap(family, family.prefix) else bare
      val wanted =
        within(parts)(keys.stored(_).map(own => own.copy(name = asStored(own.name, tensors))))
      for (name <- tensors.leftOver(wanted.flatMap(_.slices).map(_.name))) {
        throw new IOException(
          s"The weights of '${folder.model}' have '$name', a layer beyond the ${family.depthKey} of " +
            s"its ${ModelFiles.Main}. Make them agree.")
      }
      val ofBase = wanted.map { vector =>
        vector.copy(slices = vector.slices.filterNot(slice => adapter.exists(_.replaces(slice))))
      }
      family match {
        case dino: Dinov2 => PositionGrid.fill(tensors, ofBase, dino.storedGrid)
        case _ => tensors.fill(ofBase)
      }
      adapter.foreach(_.mergeInto(wanted))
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

  def withPresentNames(name: String): String = OldNames.foldLeft(name) { case (all, (now, once)) =>
    if (all.endsWith(s".$once")) all.stripSuffix(once) + now else all
  }

  private def asStored(name: String, tensors: StoredTensors): String = {
    val old =
      OldNames.collect { case (now, once) if name.endsWith(now) => name.stripSuffix(now) + once }
    (name +: old).find(tensors.has).getOrElse(name)
  }
}
