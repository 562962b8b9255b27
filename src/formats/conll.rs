//! The conll format.
