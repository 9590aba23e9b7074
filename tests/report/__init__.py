"""A package, so that its browser is closed as soon as its tests are done."""
