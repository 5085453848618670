package firesteel.train.rounds

import scala.util.Random

import org.apache.spark.ml.linalg.Vectors

import firesteel.{models, Suite}
import firesteel.data.{Blocks, LabelledBlock}
import firesteel.nn._
import firesteel.nn.plan.Input
import firesteel.nn.runtime.UpdateRule
import firesteel.nn.tensors.{Element, Steps, ValueType}
import firesteel.task.NetworkSpec
import firesteel.train.RoundSizes

/** How rows are assigned to workers and batches, and the default sizes of rounds, without Spark. */
class BatchAssignmentSuite extends Suite {

  /** For each step of an epoch, each worker's rows. */
  private def batches(
      assignment: BatchAssignment,
      epoch: Int,
      roundSteps: Int): Seq[Seq[Seq[Long]]] = {
    val shards = (0L until assignment.rows)
      .groupBy(row => (assignment.place(row) >> 32).toInt)
      .map { case (shard, rows) =>
        val ordered = rows.sortBy(assignment.place(_).toInt)
        assert(ordered.map(assignment.place(_).toInt) == ordered.indices)
        shard -> ordered
      }
      .withDefaultValue(Vector.empty)
    for {
      from <- 0 until assignment.steps by roundSteps
      bandSteps <- assignment.stepsByBand(epoch, from, (from + roundSteps).min(assignment.steps))
      turn <- bandSteps.turns
    } yield (0 until assignment.workers).map { worker =>
      val shard = shards(assignment.shard(worker, bandSteps.band))
      assignment.batch(worker, epoch, bandSteps.band, turn, shard.length).toSeq.map(shard)
    }
  }

  test("every epoch has every row once, in even batches, however it is cut into rounds") {
    val random = new Random(1)
    for (seed <- 1L to 300L) {
      val assignment = BatchAssignment(
        1L + random.nextInt(400),
        1 + random.nextInt(9),
        1 + random.nextInt(20),
        2 + random.nextInt(9),
        seed)
      val steps = batches(assignment, 3, 1 + random.nextInt(7))
      val sizes = steps.map(_.flatten.length)
      withClue(assignment) {
        assert(steps.flatten.flatten.sorted == (0L until assignment.rows))
        assert(steps.length == assignment.steps && sizes.max - sizes.min <= 1)
        assert(steps.forall(_.forall(_.length <= assignment.batchSize)))
        assert(steps == batches(assignment, 3, assignment.steps))
      }
    }
  }

  test("sorted rows are spread over workers and batches, and each epoch makes new batches") {
    val assignment = BatchAssignment(8000, 4, 100, 10, 7)
    val first = batches(assignment, 0, 20).flatten
    val second = batches(assignment, 1, 20).flatten
    // A batch's share of the first half has a deviation of 0.05.
    assert(first.map(_.count(_ < 4000)).forall(count => count > 30 && count < 70))
    // Two batches of one band share a tenth of their rows, on average.
    assert(first.forall(batch => second.forall(_.intersect(batch).length < 30)))
  }

  test("a shard gives back any mix of dense and sparse rows") {
    val random = new Random(2)
    for (_ <- 1 to 200; precision <- Precision.byName.values) {
      val shape = Shape(1 + random.nextInt(12))
      val density = random.nextDouble()
      def value() = if (random.nextDouble() < density) 1.0 + random.nextInt(9) else 0.0
      def rows() = Vector.fill(1 + random.nextInt(3)) {
        val row = Vectors.dense(Array.fill(shape.size)(value()))
        if (random.nextInt(4) == 0) row else row.toSparse
      }
      val groups = Vector.fill(4)(rows())
      val records = groups.toArray.flatMap { group =>
        val stacked = Seq(group, group.reverse).map(Blocks.stack(_, shape, precision))
        val block = new LabelledBlock(Vector(stacked(0)), Some(stacked(1)), group.map(_(0)).toArray)
        group.indices.map(Shard.record(block, _))
      }
      val shard = new Shard(records)
      val picks = Array.fill(1 + random.nextInt(5))(random.nextInt(shard.rows))
      val batch = shard.batch(
        picks,
        Vector(Input("", ValueType(Element.Floats, shape, Steps.One))),
        shape,
        precision)
      assert(batch.inputs.head.toDense.values === picks.flatMap(groups.flatten.apply(_).toArray))
      val targets = groups.flatMap(_.reverse)
      assert(batch.targets(shape).toDense.values === picks.flatMap(targets(_).toArray))
      assert(batch.weights === picks.map(groups.flatten.apply(_)(0)))
    }
  }

  test("default sizes spread large data, and keep small data together") {
    val lenet = NetworkSpec(
      models.lenet(batchNorm = true),
      Map("" -> Shape(1, 28, 28)),
      Precision.Float,
      0,
      Engine.Native)
    val solver =
      MiniBatchSolver(UpdateRule.adam(), LearningRateSchedule(0.001), 5, 128, RoundSizes(0, 0), 0)
    def sizes(rows: Long, slots: Int) =
      new RoundCostModel(solver, lenet, rows, _ => 0).choose(slots)
    assert(sizes(5000, 1000) == RoundSizes(1, 40))
    assert(sizes(60000, 2) == RoundSizes(2, 40))
    assert(sizes(60000, 1000).workers == 8)
    assert(sizes(100000000, 64).workers == 64 && sizes(100000000, 1000).workers == 353)
  }
}
