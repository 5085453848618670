package firesteel.nn.io

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.node.{JsonNodeFactory, ObjectNode}

import firesteel.nn.{AddedOptions, Layer}

/** A layer's options as a JSON object: its fields, and any added options that are set. */
private[nn] object LayerOptions {
  def of(layer: Layer): ObjectNode = {
    val kind = new LayerClass(layer.getClass)
    val fields = kind.fields.map(field => field.name -> kind.read(layer, field))
    val added = layer match {
      case extended: AddedOptions => extended.addedValues
      case _ => Nil
    }
    val options = JsonNodeFactory.instance.objectNode()
    for ((name, value) <- fields ++ added) options.replace(name, OptionJson.encode(value))
    options
  }

  /** An option that is absent takes its default, so a layer may gain options. */
  def construct(layerClass: Class[_], options: JsonNode): Layer = {
    val kind = new LayerClass(layerClass)
    def decoded(name: String, as: Class[_]): AnyRef =
      OptionJson.decode(options.get(name), as, s"${kind.name}'s $name")

    val values = kind.fields.map { field =>
      if (options.has(field.name)) decoded(field.name, field.kind)
      else kind.default(field).getOrElse(ModuleJson.refuse(s"${kind.name} lacks its ${field.name}"))
    }
    val layer = kind.create(values)
    var known = kind.fields.map(_.name)
    layer match {
      case extended: AddedOptions =>
        known ++= extended.addedOptions.map(_.name)
        for (option <- extended.addedOptions if options.hasNonNull(option.name)) {
          extended.adding(option, decoded(option.name, option.kind))
        }
      case _ =>
    }
    options.fieldNames.forEachRemaining { name =>
      if (!known.contains(name)) ModuleJson.refuse(s"${kind.name} has no option '$name'")
    }
    layer
  }
}
