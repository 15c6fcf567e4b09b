//! Across layers.
