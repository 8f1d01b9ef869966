"""Dense linear algebra: what ``torch.linalg`` has, and its older names in ``torch``."""
