package firesteel.bridge

import scala.collection.mutable
import scala.util.{Random, Try}

import firesteel.bridge.Native.api

private[bridge] final case class Call(name: String, result: Try[Any])

/** Makes native calls whose arguments are mostly plausible, so that many get past the checks. */
private[bridge] final class RandomCaller(random: Random, handles: Handles) {
  private val made = mutable.ArrayBuffer(0L, -1L, Long.MaxValue)
  private val double = random.nextBoolean()
  private val workspace =
    own(api.createWorkspace(if (double) "double" else pick("float", "bfloat16"), pick(1, 2)))
  private val weights = own(api.createTensor(double, 999))
  private val tensors = Seq.fill(8)(own(api.createTensor(double, pick(3, 999, 999, 999))))
  private val state = own(api.createTensor(true, 99))
  private val sparse = own(api.createSparse(double))
  private val arena = own(api.createArena(double))
  private val placed = Seq.fill(3)(own(api.createTensor(double, 0)))
  private val ids = own(api.createIds())
  private val table = own(api.createTable(double, 1, 1))
  private var layer = 0L
  private var readsIds = false
  private var loss = 0L
  private var optimiser = 0L

  private val kinds = RandomCaller.words(
    "linear conv maxPool avgPool batchNorm pooledBatchNorm foldedConv foldedLinear " +
      "averagedConv residualBatchNorm residualLinear residualConv " +
      "concat sum product dropout softmax gelu activation flatten localResponseNorm embedding " +
      "embeddingBag lstm gru neighbours boltzmann layerNorm attention firstAttention stepPooling ?")
  private val sides = RandomCaller.words("input output kernel stride padding dilation")
  private val names = sides.flatMap(name => Seq(s"${name}Height", s"${name}Width")).toArray ++
    RandomCaller.words(
      "inputs outputs channels channels0 channels1 pixels size groups bias relu frozen eps " +
        "momentum p alpha beta k weightDecay regParam maxGradNorm count width length mean max " +
        "beta1 beta2 epsilon delta labelSmoothing steps taps dilation before visibleSize hiddenSize " +
        "chains contrast heads dropout")

  private val choices: Seq[(String, () => Any)] = {
    def times(count: Int, name: String)(call: => Any) = Seq.fill(count)(name -> (() => call))
    Seq(
      times(3, "createLayer")(createLayer()),
      times(7, "forward")(api.forward(or(layer), size, random.nextInt(4) > 0, 0L, inputs, tensor)),
      times(6, "backward")(backward()),
      times(2, "replay")(api.replay(or(layer), tensor, tensor)),
      times(1, "writeSparse")(api.writeSparse(or(sparse), starts, Array(size - 1), tensor)),
      times(1, "writeIds")(api.writeIds(or(ids), starts, Array(size - 1))),
      times(1, "reserveArena")(api.reserveArena(or(arena), pick(-1L, 5L, 999L))),
      times(
        2,
        "place")(api.place(or(arena), or(pick(placed: _*)), size.toLong, pick(-1, 0, 3, 500))),
      times(1, "addPlaced")(api.add(or(workspace), pick(placed: _*), pick(placed: _*), size)),
      times(
        1,
        "writeImages")(api.writeImages(tensor, tensor, new Array(pick(0, 4, 6)), size, size)),
      times(1, "holdAll")(api.holdAll(or(table), tensor)),
      times(1, "holdRows")(api.holdRows(or(table), Array.fill(pick(0, 1, 2))(size - 1), tensor)),
      times(1, "readRowGradient")(api.readRowGradient(or(table), tensor)),
      times(1, "setRowGradient")(api.setRowGradient(or(table), tensor)),
      times(1, "useThreads")(api.useThreads(or(workspace), size)),
      times(1, "offer")(api.offer("native", "float", pick(kinds: _*), names, values)),
      times(1, "transpose")(api.transpose(tensor, tensor, size, size, size)),
      times(1, "convert")(api.convert(or(workspace), tensor, tensor, size, random.nextBoolean())),
      times(1, "createLoss")(createLoss()),
      times(1, "loss")(
        api.loss(or(workspace), or(loss), size, size, tensor, or(state), or(state), tensor)),
      times(1, "createOptimiser")(createOptimiser()),
      times(1, "step")(step()),
      times(1, "scatter")(
        api.scatterFloats(tensor, size, Array(size), Array(pick(1f, Float.NaN, Float.MaxValue)))),
      times(1, "drain")(api.drain(or(workspace), tensor, or(state), size)),
      times(1, "add")(api.add(or(workspace), tensor, tensor, size)),
      times(1, "read")(api.readDoubles(tensor, size, new Array(5))),
      times(1, "close")(if (random.nextInt(8) == 0) api.close(or(layer)))).flatten
  }

  def next(): Call = {
    val (name, call) = pick(choices: _*)
    Call(name, Try(call()))
  }

  private def createLayer(): Unit = {
    val kind = pick(kinds: _*)
    val embeds = kind.startsWith("embedding")
    val rows = or(if (embeds) table else 0L)
    layer = withOptions(
      api.createLayer(
        or(workspace),
        "native",
        kind,
        _,
        _,
        or(weights),
        size,
        or(state),
        size,
        rows))
    readsIds = embeds
  }

  private def backward(): Unit = {
    val gradients = pick(some, some, Array(0L))
    val output = pick(tensor, 0L)
    api.backward(or(layer), inputs, output, tensor, gradients, pick(0, 0, 0, 1, 2, 3), tensor)
  }

  private def createLoss(): Unit = {
    val kind = pick("crossEntropy", "binaryCrossEntropy", "huber")
    val classWeights = Array.fill(pick(0, 0, 2))(pick(1.0, 2.0, -1.0))
    loss = withOptions(api.createLoss(or(workspace), "native", kind, _, _, classWeights))
  }

  private def createOptimiser(): Unit = {
    val tables = Array.fill(pick(0, 1))(or(table))
    val factors = Array.fill(pick(1, 2))(pick(1.0, 0.0, 2.0))
    val solver = pick("adam", "sgd")
    val bounds = Array(size, size)
    optimiser = withOptions(
      api.createOptimiser(or(workspace), "native", solver, _, _, bounds, tables, factors, factors))
  }

  /** Passes every option, and then again without those that the kernel says it does not read. */
  private def withOptions(create: (Array[String], Array[Double]) => Long): Long = {
    val all = values
    try own(create(names, all))
    catch {
      case refusal: IllegalArgumentException if refusal.getMessage.contains("does not read") =>
        val read = names.indices.filterNot(at => refusal.getMessage.contains(s"'${names(at)}'"))
        own(create(read.map(names(_)).toArray, read.map(all(_)).toArray))
    }
  }

  private def step(): Double = {
    val memories = Array.fill(pick(0, 1))(tensor)
    api.step(or(workspace), or(optimiser), tensor, tensor, tensor, memories, 0.1, size.toLong)
  }

  private def pick[A](choices: A*): A = choices(random.nextInt(choices.length))
  private def own(id: Long): Long = (made += handles.own(id)).last

  /** Now and then, any other handle. */
  private def or(right: Long): Long = if (random.nextInt(15) == 0) pick(made.toSeq: _*) else right

  private def size: Int =
    if (random.nextInt(40) == 0) pick(-1, 0, Int.MaxValue, Int.MinValue)
    else pick(1, 1, 1, 2, 3, 4, 17)

  private def tensor: Long = or(pick(tensors: _*))
  private def some: Array[Long] = Array.fill(pick(1, 1, 1, 2, 0))(tensor)
  private def starts: Array[Int] = pick(Array(0, 1), Array(0, 1, 1), Array(size, size), null)

  private def inputs: Array[Long] =
    if (readsIds) Array(or(ids)) else pick(some, some, some, some, Array(sparse), Array(0L))

  private def values: Array[Double] = names.map {
    case _ if random.nextInt(300) == 0 => pick(Double.NaN, -1, 0.5, 1e300, 2e9)
    case "relu" | "mean" | "max" | "frozen" => pick(0.0, 0.0, 0.0, 1.0)
    case "beta1" | "beta2" | "labelSmoothing" => pick(0.0, 0.5)
    case name if name.startsWith("padding") => pick(0.0, 0.0, 0.0, 1.0)
    case "dilationHeight" | "dilationWidth" | "pixels" => pick(1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0)
    case "inputHeight" | "inputWidth" => pick(1.0, 5.0, 5.0)
    case _ => pick(1.0, 1.0, 1.0, 2.0)
  }
}

private object RandomCaller {
  def words(text: String): Seq[String] = text.split(' ').toSeq
}
