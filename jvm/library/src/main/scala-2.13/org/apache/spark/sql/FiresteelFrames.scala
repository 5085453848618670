package org.apache.spark.sql

import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.datasources.v2.StreamingDataSourceV2ScanRelation

/**
 * What Firesteel needs of datasets and their plans on Spark 4. Spark 3.5 and Spark 4 differ here,
 * so each Scala version has its own copy of this file. It is in Spark's package to reach
 * package-private methods, and is not for users.
 */
object FiresteelFrames {

  /** Turns a logical plan into a DataFrame in the session of `sibling`. */
  def of(sibling: Dataset[_], plan: LogicalPlan): DataFrame = classic.Dataset
    .ofRows(sibling.queryExecution.sparkSession, plan)

  /** Whether a node reads rows as they arrive, and not a micro-batch whose end is known. */
  def isOpenEnded(node: LogicalPlan): Boolean = node match {
    case stream: StreamingDataSourceV2ScanRelation =>
      stream.startOffset.nonEmpty && stream.endOffset.isEmpty
    case _ => false
  }
}
