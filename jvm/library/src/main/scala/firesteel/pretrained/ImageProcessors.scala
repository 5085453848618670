package firesteel.pretrained

import firesteel.data.ImageProcessor
import firesteel.nn.Size2d
import firesteel.pretrained.families.{ImageFamily, TimmFamily}
import firesteel.pretrained.files.{Config, ModelFiles}

/**
 * Reads the [[ImageProcessor]] of a published model: from `preprocessor_config.json` for a model of
 * `transformers`, and from `config.json` for one of timm. The defaults here are those libraries'
 * own.
 */
private[firesteel] object ImageProcessors {
  val FileName: String = "preprocessor_config.json"

  /** The default mean and standard deviation of each colour, for every processor but BiT's. */
  val DefaultMoments: Seq[Double] = Seq.fill(3)(0.5)

  /** The values of `resample`, which are Pillow's numbers for its filters. */
  private val Bilinear: Int = 2
  private val Bicubic: Int = 3

  def of(files: ModelFiles, family: ImageFamily): ImageProcessor = {
    val processor = family match {
      case _: TimmFamily => ofTimm(timmData(family.config))
      case _ => ofTransformers(files.json(FileName), family.processorName)
    }
    require(
      processor.cropSize.height <= processor.resizedSize.height && processor.cropSize.width <= processor.resizedSize.width &&
        processor.deviations.forall(_ > 0),
      s"The model '${files.model}' pads its images (by crop_pct, or a crop_size above its size), or " +
        "divides them by 0, which Firesteel does not implement. Use another model.")
    processor
  }

  /**
   * The part of a timm config that describes the input. Older models have those keys at the top
   * level.
   */
  def timmData(config: Config): Config =
    if (config.has("pretrained_cfg")) config.within("pretrained_cfg") else config

  private def ofTimm(config: Config): ImageProcessor = {
    config.expect("crop_mode", "center", "squash")
    config.expect("interpolation", "bilinear", "bicubic")
    val side = config.sizes("input_size") match {
      case Seq(3, height, width) if height == width => height
      case _ => config.refuse("input_size")
    }
    ImageProcessor(
      side,
      math.floor(side / config.number("crop_pct", 0.875)).toInt,
      keepsAspectRatio = config.text("crop_mode", "center") == "center",
      bicubic = config.text("interpolation", "bicubic") == "bicubic",
      roundsCropToEven = true,
      config.colours("mean", Seq(0.485, 0.456, 0.406)).map(_ * 255),
      config.colours("std", Seq(0.229, 0.224, 0.225)).map(_ * 255))
  }

  /** The name of the processor's class without its suffix, such as `ViT`. */
  def kindOf(config: Config, defaultKind: String): String = {
    val key = Seq("image_processor_type", "feature_extractor_type").find(config.has)
    val kind =
      key.fold(defaultKind)(config.text(
        _,
        "").replaceFirst("(ImageProcessor|FeatureExtractor).*", ""))
    if (Set("ViT", "ConvNext", "Bit")(kind)) kind else config.refuse(key.get)
  }

  def ofTransformers(config: Config, defaultKind: String): ImageProcessor = {
    val kind = kindOf(config, defaultKind)
    config.expect("do_resize", "true")
    config.expect("do_pad", "false")
    config.expect("resample", Bilinear.toString, Bicubic.toString)

    val sizeKeys = config.within("size")
    val hasShortestEdge =
      sizeKeys.has("shortest_edge") || (kind != "ViT" && !sizeKeys.has("height"))
    val size = sides(config, "size", if (kind == "ConvNext") 384 else 224)
    // From 384 up, ConvNeXt's processor stretches the whole picture.
    val shrinks = kind == "ConvNext" && size.height < 384
    val crops = kind != "ConvNext" && config.flag("do_center_crop", kind == "Bit")
    if (hasShortestEdge && kind != "ConvNext" && !crops) {
      throw new IllegalArgumentException(
        s"The ${config.source} has a size that keeps each image's proportions, and no " +
          "do_center_crop. Firesteel needs images of one size. Use another model.")
    }

    val pixelScale =
      if (config.flag("do_rescale", true)) 1 / config.number("rescale_factor", 1 / 255.0) else 1.0
    def moments(name: String, ofBit: Seq[Double], neutral: Double): Seq[Double] =
      if (!config.flag("do_normalize", true)) Seq.fill(3)(neutral * pixelScale)
      else config.colours(name, if (kind == "Bit") ofBit else DefaultMoments).map(_ * pixelScale)
    ImageProcessor(
      if (crops) sides(config, "crop_size", 224) else size,
      if (shrinks) Size2d.square((size.height / config.number("crop_pct", 0.875)).toInt) else size,
      keepsAspectRatio = if (kind == "ConvNext") shrinks else hasShortestEdge,
      bicubic = config.index("resample", if (kind == "ViT") Bilinear else Bicubic) == Bicubic,
      roundsCropToEven = false,
      moments("image_mean", Seq(0.48145466, 0.4578275, 0.40821073), neutral = 0),
      moments("image_std", Seq(0.26862954, 0.26130258, 0.27577711), neutral = 1))
  }

  /** Reads a size, which may be one number, a shortest edge, or a height and a width. */
  def sides(config: Config, key: String, default: Int): Size2d = {
    val size = config.within(key)
    size.keys.filter(size.has).sorted match {
      case Seq() => Size2d.square(config.size(key, default))
      case Seq("shortest_edge") => Size2d.square(size.size("shortest_edge"))
      case Seq("height", "width") => Size2d(size.size("height"), size.size("width"))
      case _ => config.refuse(key)
    }
  }
}
