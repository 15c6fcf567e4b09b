//! Cutting a byte stream into the packets of a spec.
