package org.apache.spark.sql.connect.service

import org.apache.commons.lang3.reflect.MethodUtils
import org.apache.spark.sql.SparkSession

/**
 * Clears the query plans that Spark Connect caches for a session, which would otherwise keep the
 * weights of deleted models alive. It is in Spark's package to reach that cache, and is not for
 * users.
 */
object FiresteelPlanCache {

  /** Empties the cache of `session`, which the client knows as `sessionId`. */
  def clear(session: SparkSession, sessionId: String): Unit = {
    val sessions = SparkConnectService.sessionManager
    for {
      listed <- sessions.listActiveSessions if listed.sessionId == sessionId
      holder <- sessions.getIsolatedSessionIfPresent(listed.key) if holder.session eq session
      // By reflection, because the cache is Guava's, whose package differs between Spark's releases.
      cache <- MethodUtils.invokeMethod(holder, "getPlanCache").asInstanceOf[Option[AnyRef]]
    } MethodUtils.invokeMethod(cache, "invalidateAll")
  }
}
