package firesteel.pretrained

import java.io.IOException

import firesteel.nn.io.Safetensors.Flat
import firesteel.nn._
import firesteel.nn.io.{WeightCheck, NetworkWeights}
import firesteel.nn.plan.{FlatGraph, Names}
import firesteel.pretrained.families.{Dinov2, Family}
import firesteel.pretrained.files.{ModelFiles, ModelFolder, StoredTensors}

/**
 * Reads a published model's safetensors files into a network's weights, and lays them out again for
 * export.
 */
private[firesteel] object PretrainedWeights {

  /** Old checkpoints call a layer norm's weight and bias by these names. */
  private val OldNames: Seq[(String, String)] = Seq("weight" -> "gamma", "bias" -> "beta")

  /**
   * Reads the weights of `graph`, with any LoRA adapter merged into them.
   *
   * @param parts the containers to read: the backbone, and perhaps the head. Other weights stay 0
   * @param extras the folder of each layer that `sentence-transformers` stores apart, by the
   *   layer's name
   */
  def read(
      folder: ModelFolder,
      family: Family,
      graph: FlatGraph,
      parts: Seq[String],
      extras: Map[String, String]): NetworkWeights = {
    val learned = NetworkWeights.initialised(graph, Precision.Float, seed = 0L, skipped = _ => true)
    // Views of these containers' parts of `learned`, under the checkpoint's names. Filling them
    // fills `learned`.
    def storedSlices(names: Seq[String])(stored: Slice => Seq[Slice]): Seq[Flat] =
      renamed(learned.vectors(graph), names)(stored)
    val adapter = LoraAdapter.in(folder, family)
    StoredTensors.using(folder, "") { tensors =>
      val bare = new KeyMap(family, "")
      val backbone = storedSlices(Seq(Family.Backbone))(bare.stored).flatMap(_.slices)
      // A checkpoint may store the backbone with or without the family's prefix.
      val hasPrefix = backbone.exists(slice => tensors.has(family.prefix + slice.name))
      val keys = if (hasPrefix) new KeyMap(family, family.prefix) else bare
      val wanted =
        storedSlices(parts)(keys.stored(_).map(tensor =>
          tensor.copy(name = asStored(tensor.name, tensors))))
      for (name <- tensors.leftOver(wanted.flatMap(_.slices).map(_.name))) {
        throw new IOException(
          s"The weights of '${folder.model}' have '$name', a layer beyond the ${family.depthKey} of " +
            s"its ${ModelFiles.ConfigJson}. Make them agree.")
      }
      val fromBaseModel = wanted.map { vector =>
        vector.copy(slices = vector.slices.filterNot(slice => adapter.exists(_.replaces(slice))))
      }
      family match {
        case dino: Dinov2 => PositionInterpolation.fill(tensors, fromBaseModel, dino.storedGrid)
        case _ => tensors.fill(fromBaseModel)
      }
      adapter.foreach(_.mergeInto(wanted))
    }
    for ((name, path) <- extras) {
      val wanted = storedSlices(Seq(name))(inDenseModule(name))
      StoredTensors.using(folder, s"$path/")(_.fill(wanted))
    }
    WeightCheck.checked(learned, graph, Precision.Float, s"'${folder.model}'")
  }

  /** The file of a backbone and its head, by its name, with the publisher's tensor names. */
  def withHead(family: Family, vectors: Seq[Flat]): Map[String, Seq[Flat]] = {
    val keys = new KeyMap(family, family.prefix)
    Map(exported("", renamed(vectors, Seq(Family.Backbone, Family.Head))(keys.stored)))
  }

  /** The files of an embedder, by their names. `extras` is as for `read`. */
  def ofEmbedder(
      family: Family,
      vectors: Seq[Flat],
      extras: Map[String, String]): Map[String, Seq[Flat]] = {
    val ofExtras = extras.map { case (name, path) =>
      exported(s"$path/", renamed(vectors, Seq(name))(inDenseModule(name)))
    }
    ofExtras + exported("", renamed(vectors, Seq(Family.Backbone))(new KeyMap(family, "").stored))
  }

  private def exported(within: String, vectors: Seq[Flat]): (String, Seq[Flat]) =
    (within + StoredTensors.FileName) -> vectors.filter(_.slices.nonEmpty).map { vector =>
      vector.copy(values = vector.values.in(Precision.Float))
    }

  /** Views of the tensors within these containers, under the names that `stored` gives them. */
  private def renamed(
      vectors: Seq[Flat],
      names: Seq[String])(stored: Slice => Seq[Slice]): Seq[Flat] =
    vectors.map { vector =>
      val selected = vector.slices.filter(slice => names.exists(Names.within(slice.name, _)))
      vector.copy(slices = selected.flatMap(stored))
    }

  private def inDenseModule(layer: String)(slice: Slice): Seq[Slice] =
    Seq(slice.copy(name = "linear" + slice.name.stripPrefix(layer)))

  /** Replaces an old name of a layer norm's parameter with the present one. */
  def withPresentNames(name: String): String = OldNames.foldLeft(name) {
    case (all, (present, old)) =>
      if (all.endsWith(s".$old")) all.stripSuffix(old) + present else all
  }

  /** `name`, or its older form if the checkpoint has only that. */
  private def asStored(name: String, tensors: StoredTensors): String = {
    val oldNames = OldNames.collect {
      case (present, old) if name.endsWith(present) => name.stripSuffix(present) + old
    }
    (name +: oldNames).find(tensors.has).getOrElse(name)
  }
}
