//! Turns the bytes of a training log into points, progress and an outcome.
