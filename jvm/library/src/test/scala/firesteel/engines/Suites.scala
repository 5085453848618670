package firesteel.engines

import scala.util.Random

import firesteel.nn._
import firesteel.nn.containers.ContainerSuite
import firesteel.nn.io.ModuleJson
import firesteel.nn.layers.PyTorchSuite
import firesteel.nn.plan.ShapesSuite

trait OnMkl extends NetworkChecks {
  override def placed(module: Module) = module.on(Engine.Mkl)
}

trait OnOneDnn extends NetworkChecks {
  override def placed(module: Module) = module.on(Engine.OneDnn)
}

/** Each layer gets an engine at random, and the same one for the same module. */
trait OnAllEngines extends NetworkChecks {
  override def placed(module: Module) = {
    val text = ModuleJson.encode(module)
    val random = new Random(text.hashCode)
    def withEngine() = s""""engine":"${Engine.choices(random.nextInt(3))}","type":"""
    ModuleJson.decode("\"type\":".r.replaceAllIn(text, _ => withEngine()))
  }
}

class PyTorchOnMklSuite extends PyTorchSuite with OnMkl
class PyTorchOnOneDnnSuite extends PyTorchSuite with OnOneDnn
class PyTorchOnAllEnginesSuite extends PyTorchSuite with OnAllEngines
class ContainerOnMklSuite extends ContainerSuite with OnMkl
class ContainerOnOneDnnSuite extends ContainerSuite with OnOneDnn
class ContainerOnAllEnginesSuite extends ContainerSuite with OnAllEngines
class ShapesOnMklSuite extends ShapesSuite with OnMkl
class ShapesOnOneDnnSuite extends ShapesSuite with OnOneDnn
class ShapesOnAllEnginesSuite extends ShapesSuite with OnAllEngines
