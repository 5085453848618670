package firesteel.bridge

import org.apache.spark.{SparkConf, SparkEnv, TaskContext}

/** The off-heap and Python memory that Spark has reserved for itself in this JVM's container. */
private[bridge] object SparkShare {

  /** This is 0 on a cluster's driver, which runs no tasks. */
  def bytes: Long = Option(SparkEnv.get).fold(0L) { spark =>
    val isLocal = spark.conf.get("spark.master", "").matches("""local(\[.*)?""")
    val runsTasks = isLocal || spark.executorId != "driver"
    if (runsTasks) offHeap(spark.conf) + python(spark.conf) else 0L
  }

  private def offHeap(conf: SparkConf): Long =
    if (conf.getBoolean("spark.memory.offHeap.enabled", defaultValue = false)) {
      conf.getSizeAsBytes("spark.memory.offHeap.size", "0")
    } else 0L

  private def python(conf: SparkConf): Long = {
    // Kubernetes adds none to the pods of other applications.
    val isPython = conf.get("spark.kubernetes.resource.type", "python") == "python"
    // A resource profile's own figure comes with its tasks.
    val ofProfile = Option(TaskContext.get()).flatMap { task =>
      Option(task.getLocalProperty("resource.pyspark.memory"))
    }
    val mebibytes = ofProfile.fold(conf.getSizeAsMb("spark.executor.pyspark.memory", "0"))(_.toLong)
    if (isPython) mebibytes << 20 else 0L
  }
}
