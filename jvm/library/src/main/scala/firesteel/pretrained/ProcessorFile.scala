package firesteel.pretrained

import com.fasterxml.jackson.databind.node.ObjectNode

import firesteel.pretrained.families.ImageFamily
import firesteel.pretrained.files.{Config, ModelFiles, ModelFolder}

/**
 * Reads and checks the image processor config of a `transformers` model. It rewrites the less
 * common spellings of a setting into the ones that [[ImageProcessors]] reads.
 */
private[firesteel] object ProcessorFile {
  import ImageProcessors.FileName

  /** If this file has an image processor in it, that is used instead of `preprocessor_config.json`. */
  private val CombinedFile: String = "processor_config.json"

  def read(folder: ModelFolder, family: ImageFamily): Array[Byte] = {
    val outer = ModelFiles.jsonIn(folder, CombinedFile)
    val config =
      if (outer.has("image_processor")) outer.within("image_processor")
      else new ModelFiles(folder.model, folder.read(Seq(FileName))).json(FileName)
    KnownKeys.processor.check(config, mayIgnore = _ => KnownKeys.isCovered(family.config))

    val resolved = config.copied
    for (step <- Seq("do_resize", "do_center_crop", "do_rescale", "do_normalize")) {
      // In `transformers`, a null here turns the step off, and does not give the default.
      if (config.node.path(step).isNull) resolved.put(step, false)
    }
    for (key <- Seq("size", "crop_size") if config.node.path(key).isArray) {
      config.sizes(key) match {
        case Seq(height, width) => putSides(resolved, key, height, width)
        case _ => config.refuse(key)
      }
    }
    if (config.node.has("default_to_square") && config.node.path("size").isInt) {
      val side = config.size("size")
      if (config.flag("default_to_square", false)) putSides(resolved, "size", side, side)
      else resolved.putObject("size").put("shortest_edge", side)
    }
    val restated = new Config(config.source, resolved)
    val isConvNext = ImageProcessors.kindOf(restated, family.processorName) == "ConvNext"
    if (isConvNext && restated.isSet("do_center_crop")) mergeCrops(restated, resolved)
    ModelFiles.written(resolved)
  }

  /**
   * ConvNeXt's processor crops as part of resizing. If the config asks for a second crop, the two
   * are merged into the single crop of BiT's processor.
   */
  private def mergeCrops(config: Config, resolved: ObjectNode): Unit = {
    val first = ImageProcessors.ofTransformers(config, "ConvNext")
    val second = ImageProcessors.sides(config, "crop_size", first.cropSize.height)
    val margins = Seq(first.cropSize.height - second.height, first.cropSize.width - second.width)
    // Each crop rounds its margin down, so with an odd margin one crop may be a pixel off from two.
    if (margins.exists(margin => margin < 0 || (first.keepsAspectRatio && margin % 2 == 1))) {
      throw new IllegalArgumentException(
        s"The ${config.source} has do_center_crop, with a crop_size that is not its size less an " +
          "even margin, which Firesteel does not implement. Use another model.")
    }
    resolved.put("image_processor_type", "BitImageProcessor")
    putSides(resolved, "crop_size", second.height, second.width)
    if (first.keepsAspectRatio)
      resolved.putObject("size").put("shortest_edge", first.resizedSize.height)
    else putSides(resolved, "size", first.resizedSize.height, first.resizedSize.width)
    for (key <- Seq("image_mean", "image_std") if !config.has(key))
      resolved.putPOJO(key, ImageProcessors.DefaultMoments.toArray)
  }

  private def putSides(resolved: ObjectNode, key: String, height: Int, width: Int): Unit =
    resolved.putObject(key).put("height", height).put("width", width)
}
