//! The xtekct format.
