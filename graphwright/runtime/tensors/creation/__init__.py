"""New tensors: from data, filled, counted or drawn at random."""
