//! The sparse format.
