//! The ismrmrd format.
