//! The libsvm format.
