package firesteel.ml.scoring

import java.util.UUID

import org.apache.spark.TaskContext

import firesteel.bridge.NativeCache
import firesteel.nn.Network
import firesteel.nn.io.Learned
import firesteel.nn.runtime.SharedWeights
import firesteel.task.{BroadcastRef, IdleNetworks, NetworkSpec}

/**
 * A model's weights on their way to tasks.
 *
 * @param residence names them, if each JVM is to pack them once for all its tasks
 * @param stays whether that copy is kept between jobs
 */
private[firesteel] final class ModelWeights(
    learned: BroadcastRef[Learned],
    residence: Option[UUID],
    stays: Boolean = true)
    extends Serializable {

  /** The caller closes it. */
  def start(spec: NetworkSpec): Network = Network.started(spec.start())(_.setLearned(learned.value))

  /** A network that is freed, at the latest, when the present task ends in any way. */
  def startInTask(spec: NetworkSpec): Network = {
    // The fit that made this model may have just left them.
    IdleNetworks.dropAll()
    lazy val own = learned.value
    val lease = residence.map { key =>
      val name = key -> spec.emitted
      val held =
        NativeCache.lease(name, stays)(new SharedWeights(NativeCache.tiedTo(name, own).weights, _))
      TaskContext.get().addTaskCompletionListener[Unit](_ => held.close())
      held
    }
    val network = spec.startInTask()
    lease.fold(network.setLearned(own))(held => network.setLearned(own, held.value))
    network
  }
}
