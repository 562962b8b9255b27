//! The table format.
