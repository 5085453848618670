package firesteel

import com.fasterxml.jackson.core.json.{JsonReadFeature, JsonWriteFeature}
import com.fasterxml.jackson.databind.{ObjectMapper, ObjectReader, ObjectWriter}
import com.fasterxml.jackson.module.scala.DefaultScalaModule

/** The one Jackson mapper. It is safe to share between threads, and slow to create. */
private[firesteel] object Json {
  val mapper: ObjectMapper = new ObjectMapper().registerModule(DefaultScalaModule)

  /** Reads NaN and Infinity without quotes, as Python's `json` module writes them. */
  val pythonReader: ObjectReader = mapper.reader.`with`(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS)

  /** Writes NaN and Infinity without quotes, as Python's `json` module reads them. */
  val pythonWriter: ObjectWriter = mapper.writer.without(JsonWriteFeature.WRITE_NAN_AS_STRINGS)
}
