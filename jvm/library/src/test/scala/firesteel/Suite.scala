package firesteel

import java.nio.file.{Files, Path}
import java.util.concurrent.ConcurrentLinkedQueue

import org.apache.commons.io.FileUtils
import org.apache.logging.log4j.core.appender.AbstractAppender
import org.apache.logging.log4j.core.config.Property
import org.apache.logging.log4j.core.{LogEvent, Logger}
import org.apache.logging.log4j.{Level, LogManager}
import org.scalatest.concurrent.Eventually
import org.scalatest.funsuite.AnyFunSuite
import org.scalatest.time.SpanSugar._
import org.scalatest.BeforeAndAfterAll

import firesteel.bridge.NativeCache

/** Every suite ends by checking that it left nothing in native memory. */
abstract class Suite extends AnyFunSuite with BeforeAndAfterAll with Eventually {
  implicit override val patienceConfig: PatienceConfig = PatienceConfig(20.seconds, 20.millis)

  protected lazy val scratch: Path = Files.createTempDirectory("firesteel-test")

  override protected def afterAll(): Unit = {
    FileUtils.deleteDirectory(scratch.toFile)
    assertNothingLive()
  }

  /** It waits, because `predict` keeps its networks for two seconds. */
  def assertNothingLive(): Unit = eventually {
    NativeCache.dropIdle()
    assert((Firesteel.liveHandles, Firesteel.liveBytes) == ((0L, 0L)))
  }

  /** Relative to the largest expected value, however small that is. */
  def assertClose(actual: Array[Double], expected: Array[Double], tolerance: Double): Unit = {
    assert(actual.length == expected.length)
    val limit = tolerance * expected.foldLeft(0.0)(_ max _.abs)
    for (i <- actual.indices.find(i => !((actual(i) - expected(i)).abs <= limit))) {
      fail(s"Element $i is ${actual(i)}, not ${expected(i)} within $limit")
    }
  }

  /** Some exception in the chain of causes holds every fragment. */
  def assertRefused(fragments: String*)(code: => Any): Unit = {
    val thrown: Throwable = intercept[Exception](code)
    val messages = Iterator.iterate(thrown)(_.getCause).takeWhile(_ != null).map(_.toString).toList
    assert(
      messages.exists(message => fragments.forall(message.contains)),
      messages.map(_.take(500)))
  }

  def using[R <: AutoCloseable, A](resource: R)(use: R => A): A =
    try use(resource)
    finally resource.close()

  /** What a logger received while `code` ran, each line starting with its level. */
  def logged(name: String)(code: => Any): List[String] = {
    val lines = new ConcurrentLinkedQueue[String]
    val appender = new AbstractAppender("test", null, null, false, Property.EMPTY_ARRAY) {
      override def append(event: LogEvent): Unit =
        lines.add(s"${event.getLevel} ${event.getMessage.getFormattedMessage}")
    }
    val logger = LogManager.getLogger(name).asInstanceOf[Logger]
    appender.start()
    logger.addAppender(appender)
    logger.setAdditive(false)
    logger.setLevel(Level.DEBUG)
    try code
    finally logger.removeAppender(appender)
    lines.toArray(Array.empty[String]).toList
  }
}
