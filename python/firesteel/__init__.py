"""Neural networks inside Apache Spark.

`firesteel.ml` has the Spark ML stages, `firesteel.nn` the layers, and `firesteel.models` some
reference networks.
"""

from firesteel._jar import VERSION as __version__
from firesteel._jar import jar_path

__all__ = ["__version__", "jar_path"]
