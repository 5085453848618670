package org.apache.spark.deploy

import org.apache.spark.SparkConf
import org.apache.spark.deploy.master.Master
import org.apache.spark.deploy.worker.Worker

/** Two workers on two loopback addresses, since Spark speculates only on another host. */
object LoopbackCluster {
  def run[A](folder: String)(withMaster: String => A): A = {
    val conf = new SparkConf().set("spark.master.rest.enabled", "false")
    val (master, _, _) = Master.startRpcEnvAndEndpoint("127.0.0.1", 0, 0, conf)
    val url = s"spark://127.0.0.1:${master.address.port}"
    val workers = Seq(1, 2).map { number =>
      Worker.startRpcEnvAndEndpoint(
        s"127.0.0.$number",
        0,
        0,
        1,
        512,
        Array(url),
        s"$folder/work",
        Some(number),
        conf)
    }
    try withMaster(url)
    finally (workers :+ master).foreach(_.shutdown())
  }
}
