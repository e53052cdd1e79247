"""The study of training on wrong labels, of finding them, and of structural smoothing on them."""
