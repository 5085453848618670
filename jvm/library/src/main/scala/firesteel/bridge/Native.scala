package firesteel.bridge

/**
 * The JNI methods of the Rust library. The only instance comes from `Native.api`, so none can be
 * called before the library is loaded. Each method's implementation is in `native/bridge`, under
 * the same name in snake case. A failure is an ordinary exception.
 *
 * A native object is passed as a `Long`, its handle, which a `create` method returns and `close`
 * frees. A workspace is one network's threads and scratch memory. An arena is one allocation in
 * which tensors are placed, and a table is an embedding table.
 */
private[firesteel] final class Native private () {
  @native
  def buildId(): String
  @native
  def start(memoryLimit: Long): Unit
  @native
  def instructionSet(): String

  /** Whether the kernels are faster in bfloat16 than in float, on this CPU. */
  @native
  def prefersBfloat16(): Boolean

  /** This, `liveBytes` and `allocations` count for the whole process. Tests find leaks with them. */
  @native
  def liveHandles(): Long
  @native
  def liveBytes(): Long
  @native
  def allocations(): Long

  /** Lets a test prove that a Rust panic reaches the JVM as an exception. */
  @native
  def forcePanic(): Unit
  @native
  def close(handle: Long): Unit

  @native
  def createWorkspace(precision: String, threads: Int): Long
  @native
  def useThreads(workspace: Long, threads: Int): Unit

  /** Measures the CPU's peak arithmetic speed, for the benchmarks. */
  @native
  def peakGflops(workspace: Long, steps: Int): Double

  @native
  def createTensor(double: Boolean, length: Int): Long

  @native
  def createArena(double: Boolean): Long

  /** Growing leaves every tensor in the arena empty. */
  @native
  def reserveArena(arena: Long, length: Long): Unit

  /** Places an empty tensor in the arena. Any that it overlaps become empty. */
  @native
  def place(arena: Long, tensor: Long, offset: Long, length: Int): Unit

  /** Writes row-major images in channels-last order. `staging` has room for one. */
  @native
  def writeImages(
      tensor: Long,
      staging: Long,
      values: Array[Float],
      channels: Int,
      pixels: Int): Unit

  /** Makes a tensor read-only, so that the layers that read it can share their repacked copies. */
  @native
  def seal(tensor: Long): Unit
  @native
  def writeFloats(tensor: Long, offset: Int, values: Array[Float]): Unit
  @native
  def writeDoubles(tensor: Long, offset: Int, values: Array[Double]): Unit
  @native
  def readFloats(tensor: Long, offset: Int, values: Array[Float]): Unit
  @native
  def readDoubles(tensor: Long, offset: Int, values: Array[Double]): Unit

  /** Transposes each row, seen as a `height` by `width` matrix. */
  @native
  def transpose(source: Long, target: Long, rows: Int, height: Int, width: Int): Unit
  @native
  def add(workspace: Long, source: Long, target: Long, length: Int): Unit

  /** Rounds floats to bfloat16, or widens them again. The workspace must compute in bfloat16. */
  @native
  def convert(workspace: Long, source: Long, target: Long, length: Int, toBFloat16: Boolean): Unit

  /** These zero the first `length` elements, then set those at `positions`. */
  @native
  def scatterFloats(tensor: Long, length: Int, positions: Array[Int], values: Array[Float]): Unit
  @native
  def scatterDoubles(tensor: Long, length: Int, positions: Array[Int], values: Array[Double]): Unit

  /** In sparse rows and in ids, row `r` has the entries from `starts(r)` up to `starts(r + 1)`. */
  @native
  def createSparse(double: Boolean): Long
  @native
  def writeSparse(sparse: Long, starts: Array[Int], columns: Array[Int], values: Long): Unit
  @native
  def createIds(): Long
  @native
  def writeIds(ids: Long, starts: Array[Int], values: Array[Int]): Unit

  /** A table shares the tensor `values`, which has all its rows or only those of `ids`. */
  @native
  def createTable(double: Boolean, count: Int, width: Int): Long
  @native
  def holdAll(table: Long, values: Long): Unit
  @native
  def holdRows(table: Long, ids: Array[Int], values: Long): Unit

  /** These read and write the gradient of the rows that the table holds, in their order. */
  @native
  def readRowGradient(table: Long, target: Long): Unit
  @native
  def setRowGradient(table: Long, source: Long): Unit
  @native
  def zeroRowGradient(table: Long): Unit

  /** What a kernel needs on an engine, as `Offer` reads it; nothing if the engine declines it. */
  @native
  def offer(
      engine: String,
      precision: String,
      kind: String,
      optionNames: Array[String],
      optionValues: Array[Double]): Array[Int]
  @native
  def layoutName(engine: String, layout: Int): String
  @native
  def rowSize(engine: String, layout: Int, channels: Int, pixels: Int): Long

  @native
  def createLayer(
      workspace: Long,
      engine: String,
      kind: String,
      optionNames: Array[String],
      optionValues: Array[Double],
      weights: Long,
      weightOffset: Int,
      state: Long,
      stateOffset: Int,
      table: Long): Long
  @native
  def forward(
      layer: Long,
      rows: Int,
      training: Boolean,
      seed: Long,
      inputs: Array[Long],
      output: Long): Unit
  @native
  def backward(
      layer: Long,
      inputs: Array[Long],
      output: Long,
      outputGradient: Long,
      inputGradients: Array[Long],
      gradientMode: Int,
      weightGradient: Long): Unit

  /** Computes the output of the last training pass again, for its backward pass. */
  @native
  def replay(layer: Long, input: Long, output: Long): Unit

  /** Frees what a layer's forward pass has packed of its sealed weights, which must be its alone. */
  @native
  def freePackedWeights(layer: Long): Unit

  @native
  def createLoss(
      workspace: Long,
      engine: String,
      kind: String,
      optionNames: Array[String],
      optionValues: Array[Double],
      classWeights: Array[Double]): Long
  @native
  def loss(
      workspace: Long,
      loss: Long,
      rows: Int,
      width: Int,
      output: Long,
      target: Long,
      rowWeights: Long,
      gradient: Long): Double

  /**
   * `bounds` has the start and the end of each trained span of the weights. There are factors for
   * each span, and then for each table.
   */
  @native
  def createOptimiser(
      workspace: Long,
      engine: String,
      solver: String,
      optionNames: Array[String],
      optionValues: Array[Double],
      bounds: Array[Int],
      tables: Array[Long],
      rateFactors: Array[Double],
      decayFactors: Array[Double]): Long
  @native
  def step(
      workspace: Long,
      optimiser: Long,
      weights: Long,
      gradient: Long,
      state: Long,
      tableStates: Array[Long],
      rate: Double,
      number: Long): Double

  /** Adds `source` to the double tensor `totals`, and zeroes it. */
  @native
  def drain(workspace: Long, source: Long, totals: Long, length: Int): Unit

  /**
   * Fills `values` with an image that is resized to `shape`, and returns its original height and
   * width. `bytes` and `layout` are those of an `ImageData`. A damaged file throws an
   * `IOException`, and a file of a format that the library lacks returns null.
   */
  @native
  def resizeImage(
      bytes: Array[Byte],
      layout: Array[Int],
      appliesOrientation: Boolean,
      shape: Array[Int],
      crops: Boolean,
      values: Array[Double]): Array[Int]

  /**
   * Preprocesses an image as a published model expects, and writes it into `block` from `offset`.
   * Its input and its result are those of `resizeImage`. `settings` and `moments` hold the fields
   * of an `ImageProcessor` in order, with 1 for true.
   */
  @native
  def resizeImageLikePillow(
      bytes: Array[Byte],
      layout: Array[Int],
      appliesOrientation: Boolean,
      settings: Array[Int],
      moments: Array[Float],
      block: Array[Float],
      offset: Int): Array[Int]

  /** Builds the tokenizer of a `TokenizerSpec` in JSON, and returns it as a `tokenizer.json`. */
  @native
  def buildTokenizer(spec: Array[Byte]): Array[Byte]

  /** Creates a tokenizer from the bytes of a `tokenizer.json`. */
  @native
  def createTokenizer(description: Array[Byte]): Long

  /** The tokens' ids, then their types, and then 1 if any was cut off. `second` may be null. */
  @native
  def tokenize(
      tokenizer: Long,
      first: Array[Byte],
      second: Array[Byte],
      limit: Int,
      truncatesLeft: Boolean): Array[Int]
}

private[firesteel] object Native {

  /** The id of no object. */
  val NoHandle: Long = 0L

  /** Loads the library on first use. If that fails, each later use tries again and says why. */
  lazy val api: Native = {
    library
    val native = new Native
    Loader.checkBuild(native.buildId())
    native.start(MemoryLimit.bytes)
    native
  }

  private lazy val library: Unit = Loader.load()
}
