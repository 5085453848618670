package firesteel.task

import org.apache.spark.SparkConf
import org.apache.spark.resource.TaskProfiles

import firesteel.Suite

/** How Spark's settings are read, without a session. */
class ClusterSettingsSuite extends Suite {
  private def settings(values: (String, Any)*) = {
    val conf = new SparkConf(false).setMaster("yarn")
    for ((name, value) <- values) conf.set(s"spark.$name", value.toString)
    new ClusterSettings(conf)
  }

  private def dynamic(executors: Int, more: (String, Any)*) = {
    val allocation = Seq("enabled" -> " True ", "maxExecutors" -> s" $executors").map {
      case (name, value) => s"dynamicAllocation.$name" -> value
    }
    settings(allocation ++ more :+ ("executor.cores" -> 4): _*)
  }

  test("the core count follows from the settings, and a huge maxExecutors is ignored") {
    assert(settings().cores(2) == 2)
    assert(settings("executor.instances" -> 5, "executor.cores" -> 4).cores(2) == 20)
    assert(settings("executor.instances" -> 0, "executor.cores" -> 4).cores(2) == 2)
    assert(dynamic(9).cores(2) == 36 && dynamic(9, "cores.max" -> 30).cores(2) == 30)
    for (any <- Seq(1000, 10000, Int.MaxValue)) assert(dynamic(any).cores(8) == 8)
    assert(dynamic(10000, "cores.max" -> 30).cores(8) == 30 && !dynamic(9).canReserve)
  }

  test("cores are reserved only where this release of Spark takes a task resource profile") {
    for (master <- Seq("spark://host:7077", "local-cluster[2,2,512]", "yarn", "k8s://host")) {
      val conf = new SparkConf(false).setMaster(master)
      assert(new ClusterSettings(conf).canReserve == TaskProfiles.areSupported(conf), master)
    }
  }

  test("a task may have a fraction of a core") {
    def withCpus(cpus: String) = settings("task.cpus" -> cpus)
    assert(Seq("0.5", " 1 ", "1.5", "2", "16").map(withCpus(_).slots(8)) == Seq(8, 8, 5, 4, 1))
    assert(withCpus("0.5").tasksOn(8) == 16)
  }

  test("maxResultSize is read in any unit, and 0 or less means no limit") {
    def limit(text: String) = settings("driver.maxResultSize" -> text).maxResultBytes
    assert(settings().maxResultBytes == 1L << 30)
    assert(Seq("20m", " 20MB ", "20480k", "20971520").map(limit).distinct == Seq(20L << 20))
    assert(Seq("0", "0g", "-1").map(limit).distinct == Seq(Long.MaxValue))
  }
}
