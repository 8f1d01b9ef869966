"""The releases of Keras that changed what a layer does. A file computes as its own release did."""

MERGES_SKIP_MASKED = (3, 4)
"""A merged step counts if any input has it, and products and extremes leave masked inputs out."""

SOFTMAX_ZEROES_MASKED = (3, 10)
"""A wholly masked row of a Softmax layer gives zeros, not equal weights."""

ATTENTION_ZEROES_MASKED = (3, 16)
"""The same for Attention and AdditiveAttention."""

RECURRENT_DROPS_MASK = (3, 16)
"""Recurrent layers, Bidirectional and TimeDistributed obey a mask, but do not pass it on."""

IMAGE_LAYERS_REWRITTEN = (3, 6)
"""Resizing gives integers for integers, and fewer augmentation layers turn them into floats."""

RANDOM_CROP_CROPS_FIRST = (2, 7)
"""In ``predict`` RandomCrop crops and then resizes, where it once resized and then cropped."""

RANDOM_CROP_DOES_NOTHING = (3, 8)
"""Before this, RandomCrop gave an image of its own size in ``predict`` too."""

PREDICT_OBEYS_TRAINING = (3, 16)
"""Earlier releases of Keras 3 save a layer's default ``training=True``, and override it."""
