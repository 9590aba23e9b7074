"""Small dense linear algebra and robust statistics."""
