//! The nexus format.
