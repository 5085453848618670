package firesteel

import com.fasterxml.jackson.databind.ObjectMapper

/** The one Jackson mapper. It is safe to share between threads, and slow to create. */
private[firesteel] object Json {
  val mapper: ObjectMapper = new ObjectMapper
}
