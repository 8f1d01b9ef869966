"""How torch says each op, in a module for each family."""

from graphwright.emitters.program.control import Control
from graphwright.emitters.program.sizes import Sizes
from graphwright.emitters.pytorch.spellings.activations import Activations
from graphwright.emitters.pytorch.spellings.counting import Counting
from graphwright.emitters.pytorch.spellings.elementwise import Elementwise
from graphwright.emitters.pytorch.spellings.indexing import Indexing
from graphwright.emitters.pytorch.spellings.layout import Layout
from graphwright.emitters.pytorch.spellings.maths import Maths
from graphwright.emitters.pytorch.spellings.matmul import Products
from graphwright.emitters.pytorch.spellings.matrices import Matrices
from graphwright.emitters.pytorch.spellings.normalization import Normalization
from graphwright.emitters.pytorch.spellings.quantization import FakeQuantization
from graphwright.emitters.pytorch.spellings.randomness import Randomness
from graphwright.emitters.pytorch.spellings.recurrent import Recurrent
from graphwright.emitters.pytorch.spellings.reductions import Reductions
from graphwright.emitters.pytorch.spellings.resizing import Resizing
from graphwright.emitters.pytorch.spellings.sequences import Sequences
from graphwright.emitters.pytorch.spellings.signal import Signal
from graphwright.emitters.pytorch.spellings.slicing import Slicing
from graphwright.emitters.pytorch.spellings.special_functions import SpecialFunctions
from graphwright.emitters.pytorch.spellings.trees import DecisionTrees
from graphwright.emitters.pytorch.spellings.vision import Vision
from graphwright.emitters.pytorch.spellings.windows import Windows


class Lowering(
    Activations,
    Control,
    Counting,
    DecisionTrees,
    Elementwise,
    FakeQuantization,
    Indexing,
    Layout,
    Maths,
    Matrices,
    Normalization,
    Products,
    Randomness,
    Recurrent,
    Reductions,
    Resizing,
    Sequences,
    Signal,
    Sizes,
    Slicing,
    SpecialFunctions,
    Vision,
    Windows,
):
    """Every family of spellings, over one context."""
