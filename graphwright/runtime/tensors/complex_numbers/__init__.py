"""Complex tensors. The IR computes only on real numbers, so each is a pair of real tensors."""
