package firesteel.task

import java.util.concurrent.{CyclicBarrier, Semaphore, TimeUnit}

import org.apache.spark.TaskContext
import org.apache.spark.sql.functions.col

import firesteel.ml.operator.Plans
import firesteel.ml.{ImageEmbedder, TextEmbedder}
import firesteel.nn._
import firesteel.pretrained.{PublishedSuite, TinyModels}

/** How a scoring task gets the cores that would otherwise be idle. */
class ScoringCoresSuite extends PublishedSuite {
  import ScoringCoresSuite._

  private def spec = adam().setInputShape(Array(6)).spec
  private def tasks(count: Int) = spark.sparkContext.parallelize(0 until count, count)
  private val allCores = 2.min(Runtime.getRuntime.availableProcessors)

  private def threadsOfLoneTask(network: NetworkSpec) = {
    val cores = ScoringCores.ofExecutors(spark.sparkContext)
    tasks(1).map(_ => new ScoringCores(network, cores).threads()).first()
  }

  test("a lone task gets both cores, unless numThreads or its engine says otherwise") {
    eventually(assert(threadsOfLoneTask(spec) == allCores))
    assert(threadsOfLoneTask(spec.copy(numThreads = 1)) == 1)
    assert(threadsOfLoneTask(spec.copy(numThreads = 3)) == 3)
    assert(threadsOfLoneTask(spec.copy(module = Linear(3).on(Engine.Mkl))) == 1)
  }

  test("tasks that fill the executor keep to one core each, and the last one then takes both") {
    val network = spec
    val wanted = allCores
    val seen = tasks(2).map { index =>
      val cores = new ScoringCores(network, 2)
      val atStart = cores.threads()
      bothRun.await(20, TimeUnit.SECONDS)
      val together = Seq.fill(3)(cores.threads())
      bothRun.await(20, TimeUnit.SECONDS)
      if (index == 0) {
        val deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(20)
        while (cores.threads() < wanted && System.nanoTime() < deadline) Thread.sleep(5)
      }
      atStart +: together :+ (if (index == 0) cores.threads() else 1)
    }
    assert(seen.collect().toSeq == Seq(Seq(1, 1, 1, 1, wanted), Seq(1, 1, 1, 1, 1)))
  }

  test("a task counts the running tasks even if it borrows no cores") {
    val network = spec.copy(numThreads = 2)
    val seen = tasks(2).map { _ =>
      bothRun.await(20, TimeUnit.SECONDS)
      try new ScoringCores(network, 2).runningTasks()
      finally bothRun.await(20, TimeUnit.SECONDS)
    }
    eventually(assert(seen.collect().toSeq == Seq(2, 2)))
  }

  test("a core that another job is using is not idle") {
    val other = tasks(1).foreachAsync(_ => gate.acquire())
    try {
      eventually(assert(gate.hasQueuedThreads))
      assert(threadsOfLoneTask(spec) == 1)
    } finally gate.release()
    other.get()
  }

  test("helper threads work at once, within the task, and pass on a failure") {
    val inTask = tasks(1).map { _ =>
      val task = TaskContext.get()
      val hasTask = new Array[Boolean](2)
      HelperThreads.forEach(2, threads = 2) { (thread, _) =>
        bothRun.await(20, TimeUnit.SECONDS)
        hasTask(thread) = TaskContext.get() eq task
      }
      hasTask.toSeq
    }
    assert(inTask.first() == Seq(true, true))
    assertRefused("row 57")(HelperThreads.forEach(100, threads = 3)((_, row) =>
      require(row != 57, "row 57")))
  }

  test("texts are divided among replicas of the network, unless they are few") {
    val embedder = TextEmbedder.pretrained(tiny("bert")).setNumThreads(2)
    def networks(count: Int) = {
      val rows = spark.range(0, count.toLong, 1, 1).selectExpr("repeat('on ', 99) || id as text")
      // With the precision auto, each network logs its choice as it starts.
      logged("firesteel.ml")(embedder.transform(rows).collect()).count(_.contains("auto chose"))
    }
    assert(networks(5) == 1 && networks(1000) == 2)
  }

  /** Whether a task of two threads asks for enough images to divide among replicas. */
  private def hasReplicas(network: Module): Boolean = {
    val rows = pictureRows().withColumn("label", col("id") % 2)
    val model = adam().setNetwork(network).setFeaturesCol("content").setResize("crop")
      .setInputShape(Array(3, 4, 4)).setMaxIter(0).fit(rows)
    val job = Plans.operators(model.setNumThreads(2).transform(rows)).head.scores.job
    tasks(1).map(_ =>
      job.startInTask(Array(0, 1), 2, borrowsCores = true).blocksAtOnce() > 1).first()
  }

  test("a network with a user's own layer has no replicas") {
    assert(hasReplicas(Sequential(Conv2d(4, 3), Flatten(), Linear(2))))
    assert(!hasReplicas(Sequential(Conv2d(4, 3), Flatten(), Linear(2), Square())))
  }

  test("a network that could read an input as sparse rows has no replicas") {
    def beside(reader: Module) = Graph(Graph.sum(
      Graph.input.into(Conv2d(4, 3), Flatten(), Linear(2)),
      Graph.inputNamed("id").into(reader)))
    assert(hasReplicas(beside(Sequential(Tanh(), Linear(2)))))
    assert(!hasReplicas(beside(Linear(2))))
  }

  test("the threads change no bit of a result, with nulls and damaged images among the rows") {
    val texts = textRows(Seq.tabulate(300)(row =>
      if (row % 50 == 7) null else "on " * (row % 40) + "it " * (row / 40)))
    // Bytes after the end of a PNG file make it another file of the same image.
    val files = Seq.tabulate(60)(row => TinyModels.pictures(row % 2) ++ new Array[Byte](row))
    val images = pictureRows(files.updated(9, null).updated(41, files(41).take(60)))
    val ofTexts = TextEmbedder.pretrained(tiny("bert"))
    val ofImages = ImageEmbedder.pretrained(tiny("resnet")).setHandleInvalid("skip")
    val results = Seq(1, 0, 3).map { threads =>
      val all = embeddings(ofTexts.setNumThreads(threads).transform(texts)) ++
        embeddings(ofImages.setNumThreads(threads).transform(images))
      all.map(Option(_).map(_.toSeq))
    }
    assert(results.head.length == 359 && results.distinct.length == 1)
  }
}

object ScoringCoresSuite {
  private val gate = new Semaphore(0)
  private val bothRun = new CyclicBarrier(2)
}
