package org.apache.spark.rdd

import org.apache.spark.unsafe.types.UTF8String

/**
 * A snapshot of the file that a task's thread is scanning, as `input_file_name()` and the
 * `input_file_block` functions report it. Scoring reads rows ahead, so it saves this with each row
 * and restores it when it passes the row on. It is not for users.
 */
final class FiresteelInputFile private (
    private val path: UTF8String,
    private val start: Long,
    private val length: Long) {

  /** Makes this the thread's current file again. A negative `start` means that there was none. */
  def restore(): Unit =
    if (!isCurrent) {
      if (start < 0) InputFileBlockHolder.unset()
      else InputFileBlockHolder.set(path.toString, start, length)
    }

  /** A snapshot of the present file. It reuses this one while the scan is in the same split. */
  def latest: FiresteelInputFile = if (isCurrent) this else FiresteelInputFile.current

  private def isCurrent: Boolean = {
    val now = InputFileBlockHolder.getInputFilePath
    (path.eq(now) || path == now) && start == InputFileBlockHolder.getStartOffset
  }
}

object FiresteelInputFile {
  def current: FiresteelInputFile =
    new FiresteelInputFile(
      InputFileBlockHolder.getInputFilePath,
      InputFileBlockHolder.getStartOffset,
      InputFileBlockHolder.getLength)
}
